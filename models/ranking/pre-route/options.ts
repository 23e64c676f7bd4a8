import * as z from 'zod';
import { chunkingSchema } from '../../../datasets/ranking/chunks.js';
import { decoderKeys } from '../generative/options.js';
import { sizeSchema } from '../option-schemas.js';

const { levels: _, codes: __, ...decoder } = decoderKeys;

export const preRouteSchema = z.strictObject({
  name: z.literal('pre-route'),
  ...decoder,
  /** The model that answers. `window` is the most tokens that it reads. */
  answerer: z
    .strictObject({ description: z.string().default('a language model'), window: sizeSchema(2 ** 30).default(128_000) })
    .prefault({}),
  retrieval: chunkingSchema
    .extend({ by: z.enum(['bm25', 'encoder']).default('bm25') })
    .refine(({ chunkTokens, overlap }) => overlap < chunkTokens, {
      path: ['overlap'],
      error: 'it must be less than chunkTokens.',
    })
    .prefault({}),
  /** The whole document is read if the router gives that more than this chance of being better. */
  threshold: z.number().min(0).max(1).default(0.5),
  /** Rationales that are drawn for a question, until one has the right decision. */
  samples: sizeSchema(64).default(4),
  /** How often the scripted teacher errs. A site that has a language model uses that. */
  teacherErrors: z.number().min(0).max(1).default(0),
  /** Controls: keeping the first rationale whatever it decides, learning no rationale, and metadata that the router is not shown. */
  rejection: z.boolean().default(true),
  rationales: z.boolean().default(true),
  hide: z.array(z.enum(['question', 'task', 'title', 'type', 'length', 'snippet'])).default([]),
});

export type PreRouteOptions = z.output<typeof preRouteSchema>;
