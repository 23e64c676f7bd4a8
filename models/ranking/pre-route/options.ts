import * as z from 'zod';
import { chunkingSchema } from '../../../datasets/ranking/text-chunks.js';
import { decoderKeys } from '../generative/options.js';
import { sizeSchema } from '../option-ranges.js';

// The steps of a rationale fix the number of levels and codes.
const { levels: _, codes: __, ...decoder } = decoderKeys;

export const preRouteSchema = z.strictObject({
  name: z.literal('pre-route'),
  ...decoder,
  /** The model that answers the questions. `window` is its context length, in tokens. */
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
  /** The whole document is read if the router's probability for that route is above this. */
  threshold: z.number().min(0).max(1).default(0.5),
  /** The most rationales that are sampled for a question, until one ends in the ideal route. */
  samples: sizeSchema(64).default(4),
  /** The error rate of the scripted teacher, which is used at a site that has no language model. */
  teacherErrors: z.number().min(0).max(1).default(0),
  /** Ablation: false keeps the teacher's first rationale, whatever its route. */
  rejection: z.boolean().default(true),
  /** Ablation: false trains the student on the route alone. */
  rationales: z.boolean().default(true),
  /** Ablation: the metadata that the router is not shown. */
  hide: z.array(z.enum(['question', 'task', 'title', 'type', 'length', 'snippet'])).default([]),
});

export type PreRouteOptions = z.output<typeof preRouteSchema>;
