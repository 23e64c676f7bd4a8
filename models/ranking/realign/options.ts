import * as z from 'zod';
import {
  encoderSchema,
  fromSchema,
  lossWeightSchema,
  rateFactorSchema,
  roundsSchema,
  sizeSchema,
} from '../option-ranges.js';

export const realignSchema = z.strictObject({
  name: z.literal('realign'),
  from: fromSchema,
  encoder: encoderSchema,
  /** The rounds of the supervised warm start. Reinforcement learning has the rest. */
  warmRounds: roundsSchema.default(5),
  /** The learning rate of reinforcement learning, as a multiple of the job's. */
  policyRate: rateFactorSchema.default(0.1),
  /** If a search names no candidates, BM25 fills its pool up to this size. */
  pool: sizeSchema(1024).default(20),
  /** The lists that are sampled for each query, and the updates that are made on each batch of lists. */
  groupSize: z.int().min(2).max(256).default(8),
  updates: sizeSchema(64).default(2),
  /** The weights of the utility's terms other than nDCG. With all three at 0, only relevance is rewarded. */
  utility: z
    .strictObject({
      satisfaction: lossWeightSchema.default(0.3),
      evidence: lossWeightSchema.default(0.2),
      violation: lossWeightSchema.default(0.5),
    })
    .prefault({}),
  /** The weight of the pairwise loss on near misses, in the warm start. */
  pairs: lossWeightSchema.default(0.5),
  /** Ablation: false hides the verifier's results from the scorer. */
  state: z.boolean().default(true),
});

export type RealignOptions = z.output<typeof realignSchema>;
