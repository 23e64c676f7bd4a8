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

/**
 * A reply without the thinking that a reasoning model puts first, or undefined if it ends within the thinking. Some
 * chat templates write the opening tag themselves, so that the reply has only the closing one.
 */
export function stripThinking(reply: string): string | undefined {
  const [thinking] = reply.split('</think>', 1);
  const startsThinking = thinking.trimStart().startsWith('<think>');
  if (thinking === reply) return startsThinking ? undefined : reply;
  const onlyQuotesTags = !startsThinking && thinking.includes('<think>');
  return onlyQuotesTags ? reply : reply.slice(thinking.length + '</think>'.length).trimStart();
}
