import type { ChatMessage } from '../shared/prompt.js';

export interface ChatSampling {
  readonly maxTokens: number;
  readonly temperature: number;
  readonly seed: number;
}

/** A language model that a site has chosen for its own use. No job can name one. Its errors never quote what it was asked. */
export interface ChatModel {
  reply(messages: readonly ChatMessage[], sampling: ChatSampling): Promise<string>;
  /** The log-probability of each of `endings` after a reply that has `replyPrefix` so. Only a local model can tell. */
  weigh?(messages: readonly ChatMessage[], replyPrefix: string, endings: readonly string[]): Promise<number[]>;
}

export const buildChatMessages = (instructions: string, content: string): ChatMessage[] => [
  { role: 'system', content: instructions },
  { role: 'user', content },
];
