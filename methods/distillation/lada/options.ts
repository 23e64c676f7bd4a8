import * as z from 'zod';
import { namedChoice } from '../../index.js';
import { fedCoLlmOptions } from '../fedcollm.js';
import { fedMktOptions } from '../fedmkt.js';

const strength = z.number().min(0).max(1e6);
const fraction = z.number().min(0).max(1);

export const ladaOptions = z.strictObject({
  host: namedChoice(
    z.discriminatedUnion('name', [
      fedMktOptions.extend({ name: z.literal('fedmkt') }),
      fedCoLlmOptions.extend({ name: z.literal('fedcollm') }),
    ]),
    'fedmkt',
  ),
  /** `random` and `gap` keep as many samples as the learned filter would: at random, or those with the largest gap. */
  filter: z.enum(['learned', 'random', 'gap', 'all']).default('learned'),
  /** The smallest and the largest fraction of the pool that a filter keeps. */
  keep: z
    .tuple([fraction, fraction])
    .refine(([min, max]) => min <= max, 'the least comes first.')
    .default([0.1, 0.5]),
  /** The weight of the exploration net. */
  exploration: strength.default(1),
  /** What is dropped where the peer's path is wrong: that path, the whole sample, or nothing. */
  guard: z.enum(['path', 'sample', 'none']).default('path'),
  /** The weight of the contrastive loss. */
  alpha: strength.default(1),
  /** The contrastive loss's inverse temperature. */
  beta: strength.default(0.1),
  /** The weight of the likelihood of the peer's path. */
  eta: strength.default(0.5),
  /** The weight of replaying a client's own records, one for each sample of a batch. */
  rehearsal: strength.default(1),
  /** The number of held-out samples on which each trial is scored. */
  probe: z.int().min(1).max(4096).default(16),
  /** How many batches are tried for each peer in each round, and for how many steps. */
  trials: z
    .strictObject({ clusters: z.int().min(2).max(256).default(12), steps: z.int().min(1).max(256).default(4) })
    .prefault({}),
  /** A path that has this many characters in a row in common with the client's own records is not sent. */
  overlap: z
    .int()
    .min(4)
    .max(2 ** 20)
    .default(32),
});

export type LadaOptions = z.output<typeof ladaOptions>;
