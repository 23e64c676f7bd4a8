import * as z from 'zod';
import { encoderSchema, fromSchema, lossWeightSchema } from '../option-schemas.js';

export const unifarSchema = z.strictObject({
  name: z.literal('unifar'),
  from: fromSchema,
  encoder: encoderSchema,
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
