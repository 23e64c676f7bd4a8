import * as z from 'zod';
import {
  encoderSchema,
  fromSchema,
  lossWeightSchema,
  rateFactorSchema,
  roundsSchema,
  sizeSchema,
} from '../option-schemas.js';

export const realignSchema = z.strictObject({
  name: z.literal('realign'),
  from: fromSchema,
  encoder: encoderSchema,
  /** The rounds of the supervised start. Reinforcement learning has the rest, at a multiple of the job's learning rate. */
  warmRounds: roundsSchema.default(5),
  policyRate: rateFactorSchema.default(0.1),
  /** A search that names no candidates is filled up to this many by BM25. */
  pool: sizeSchema(1024).default(20),
  /** Lists for each query, and updates for each batch of them. */
  groupSize: z.int().min(2).max(256).default(8),
  updates: sizeSchema(64).default(2),
  /** What a list earns beside its nDCG. With all three at 0, it is rewarded for relevance alone. */
  utility: z
    .strictObject({
      satisfaction: lossWeightSchema.default(0.3),
      evidence: lossWeightSchema.default(0.2),
      violation: lossWeightSchema.default(0.5),
    })
    .prefault({}),
  /** The weight of the loss on near misses. */
  pairs: lossWeightSchema.default(0.5),
  /** A control: false hides the verifier's marks from the ranker. */
  state: z.boolean().default(true),
});

export type RealignOptions = z.output<typeof realignSchema>;
