import * as z from 'zod';

const lossWeightSchema = z.number().min(0).max(1e3);

export const unifarSchema = z.strictObject({
  name: z.literal('unifar'),
  from: z.string().min(1).optional(),
  /** A name on the Hugging Face Hub, a folder, or `hashed`. */
  encoder: z.string().min(1).optional(),
  /** The weights of the losses on questions, on pairs of papers, and on the anchors' attention. */
  questions: lossWeightSchema.default(1),
  pairs: lossWeightSchema.default(1),
  kl: lossWeightSchema.default(0.3),
  /** Controls: one vector for each text, a question as one unit, and no learnt attention. */
  facets: z.literal([1, 3]).default(3),
  questionUnits: z.enum(['tokens', 'sentences']).default('tokens'),
  attention: z.enum(['learned', 'uniform']).default('learned'),
});

export type UnifarOptions = z.output<typeof unifarSchema>;
