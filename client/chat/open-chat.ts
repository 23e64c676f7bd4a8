import type { Engine } from '../../kernels/engine.js';
import type { ChatModel } from '../../models/chat.js';
import type { LanguageModel } from '../../models/language/model.js';
import { inputError } from '../../shared/errors.js';
import { parseSettings } from '../../shared/settings.js';
import type { ChatPlatform } from './endpoint.js';
import { type ChatEndpoint, chatEndpointSchema } from './endpoint-settings.js';

/** A model's name or folder, or an endpoint. */
export type ChatOptions = string | ChatEndpoint;

export const parseChatOptions = (value: unknown, key: string): ChatOptions =>
  typeof value === 'string' ? value : parseSettings(chatEndpointSchema, value, [key]);

/** `openLocal` loads a pretrained model. Browsers cannot, and leave it out. */
export async function openChat(
  options: ChatOptions,
  engine: () => Promise<Engine>,
  openLocal?: (from: string) => Promise<LanguageModel>,
  platform?: ChatPlatform,
): Promise<ChatModel> {
  if (typeof options !== 'string') return (await import('./endpoint.js')).createEndpointChat(options, platform);
  if (/^https?:/.test(options))
    throw inputError(`An endpoint also needs its model's name: { url: ${options}, model: NAME }.`);
  if (!openLocal) throw inputError('A browser cannot import a pretrained model. Name an endpoint.');
  return (await import('../../domains/language/local-chat.js')).createLocalChatModel(engine, await openLocal(options));
}
