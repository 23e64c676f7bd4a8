import * as z from 'zod';
import type { Engine } from '../../kernels/engine.js';
import type { ChatModel } from '../../models/chat.js';
import type { LanguageModel } from '../../models/language/model.js';
import { inputError } from '../../shared/errors.js';
import { parseSettings } from '../../shared/settings.js';

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

const chatEndpointSchema = z
  .strictObject({
    /** What comes before `/chat/completions`. */
    url: z.url({ protocol: /^https?$/ }),
    model: z.string().min(1),
    /** A header holds nothing else, and the error for one that does would quote it. */
    apiKey: z
      .string()
      .regex(/^[!-~]+$/, 'it must be printable ASCII, with no spaces.')
      .optional(),
    remote: z.boolean().default(false),
    timeoutSeconds: z.number().positive().max(86_400).default(120),
    retries: z.int().min(0).max(20).default(3),
  })
  .refine(({ url }) => !URL.canParse(url) || !(new URL(url).username || new URL(url).password), {
    path: ['url'],
    error: 'give a password as apiKey.',
  })
  .refine(({ url, remote }) => remote || !URL.canParse(url) || LOOPBACK.test(new URL(url).hostname), {
    path: ['url'],
    error: 'a model on another machine would see the text as it is. To allow that, set remote: true.',
  });

export type ChatEndpoint = z.output<typeof chatEndpointSchema>;

/** A model's name or folder, or an endpoint. */
export type ChatOptions = string | ChatEndpoint;

export const parseChatOptions = (value: unknown, key: string): ChatOptions =>
  typeof value === 'string' ? value : parseSettings(chatEndpointSchema, value, [key]);

/** `openLocal` is how the platform gets a pretrained model, if it can. */
export async function openChat(
  options: ChatOptions,
  engine: () => Promise<Engine>,
  openLocal?: (from: string) => Promise<LanguageModel>,
): Promise<ChatModel> {
  if (typeof options !== 'string') return (await import('./endpoint.js')).createEndpointChat(options);
  if (/^https?:/.test(options))
    throw inputError(`An endpoint also needs its model's name: { url: ${options}, model: NAME }.`);
  if (!openLocal) throw inputError('A browser cannot import a pretrained model. Name an endpoint.');
  return (await import('../../domains/language/local-chat.js')).createLocalChatModel(engine, await openLocal(options));
}
