import * as z from 'zod';
import { encoderSchema, fromSchema, lossWeightSchema } from '../option-ranges.js';

export const unifarSchema = z.strictObject({
  name: z.literal('unifar'),
  from: fromSchema,
  encoder: encoderSchema,
  /**
   * The weights of the losses: question to paper, paper to paper, and the KL of the anchors' attention from the facet
   * labels.
   */
  questions: lossWeightSchema.default(1),
  pairs: lossWeightSchema.default(1),
  kl: lossWeightSchema.default(0.3),
  /** Ablation: 1 gives each text a single vector. */
  facets: z.literal([1, 3]).default(3),
  /** Ablation: `sentences` treats a question as one unit. */
  questionUnits: z.enum(['tokens', 'sentences']).default('tokens'),
  /** Ablation: `uniform` pools the units by their plain mean. */
  attention: z.enum(['learned', 'uniform']).default('learned'),
});

export type UnifarOptions = z.output<typeof unifarSchema>;
