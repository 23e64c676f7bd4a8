import * as z from 'zod';

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

export const chatEndpointSchema = z
  .strictObject({
    /** The base URL, without `/chat/completions`. */
    url: z.url({ protocol: /^https?$/ }),
    model: z.string().min(1),
    /** Checked here because `fetch` would quote an invalid header value, and so the key, in its error. */
    apiKey: z
      .string()
      .regex(/^[!-~]+$/, 'it must be printable ASCII, with no spaces.')
      .optional(),
    remote: z.boolean().default(false),
    timeoutSeconds: z.number().positive().max(86_400).default(120),
    retries: z.int().min(0).max(20).default(3),
    /** Added to each request's limit, for a model that thinks before it answers. */
    reasoningTokens: z
      .int()
      .min(0)
      .max(2 ** 20)
      .default(0),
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
