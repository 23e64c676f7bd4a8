import * as z from 'zod';
import { recommenderKeys } from '../generative/options.js';
import { lossWeightSchema, rateFactorSchema, roundsSchema, sizeSchema } from '../option-ranges.js';

export const lasarSchema = z.strictObject({
  name: z.literal('lasar'),
  ...recommenderKeys,
  /** The rounds of the first two stages. Reinforcement learning has the rest. */
  stages: z.strictObject({ plain: roundsSchema.default(6), latent: roundsSchema.default(2) }).prefault({}),
  /** The learning rates of the later stages, as multiples of the job's. */
  rates: z.strictObject({ latent: rateFactorSchema.default(0.1), policy: rateFactorSchema.default(0.1) }).prefault({}),
  /** The most latent steps that the depth head may choose. */
  maxDepth: sizeSchema(32).default(8),
  /** The weights of the losses that align latent states with their anchors, and that supervise the depth head. */
  align: lossWeightSchema.default(0.1),
  depth: lossWeightSchema.default(0.1),
  /** In reinforcement learning: the candidates for each example, and the reward that each latent step costs. */
  groupSize: z.int().min(2).max(256).default(8),
  stepCost: lossWeightSchema.default(0.002),
  /**
   * Ablations: no reasoning, or a rationale written out in tokens. Both train in one plain stage. With `atomic` IDs,
   * `none` is SASRec.
   */
  reasoning: z.enum(['latent', 'none', 'written']).default('latent'),
  ids: z.enum(['learned', 'atomic']).default('learned'),
});

export type LasarOptions = z.output<typeof lasarSchema>;
