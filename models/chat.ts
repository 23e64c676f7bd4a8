import type { ChatMessage } from '../shared/prompt-schema.js';

export interface ChatSampling {
  readonly maxTokens: number;
  readonly temperature: number;
  readonly seed: number;
}

/** A chat model that a client has chosen for its own use. No job can name one. Its errors never quote a prompt. */
export interface ChatModel {
  reply(messages: readonly ChatMessage[], sampling: ChatSampling): Promise<string>;
  /**
   * The log-probability of each of `endings`, in a reply that starts with `replyPrefix`. Only a local model has this.
   */
  weigh?(messages: readonly ChatMessage[], replyPrefix: string, endings: readonly string[]): Promise<number[]>;
}

export const buildChatMessages = (instructions: string, content: string): ChatMessage[] => [
  { role: 'system', content: instructions },
  { role: 'user', content },
];
