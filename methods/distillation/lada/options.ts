import * as z from 'zod';
import { type Language, namedChoice, type Setup } from '../../index.js';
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

  // Release 0.1.0 lacks the options below, so they have no defaults here. `withFirstDefaults` has what it did.

  /**
   * For how many rounds of trials a client keeps its probe out of its training. After those its filter is fixed, and it
   * trains on all its records. At 0 it runs trials in every round, on records that it has trained on.
   */
  holdOutRounds: z.int().min(0).max(1e6).optional(),
  /** Half of a `novel` probe is samples that the server gets wrong and a peer gets right. */
  serverProbe: z.enum(['random', 'novel']).optional(),
  /** What a trial trains on: the pool's answers alone, or the loss of the real training, with the peer's paths. */
  trialLoss: z.enum(['answers', 'full']).optional(),
  /** What a trial is compared with: the other trials, or the student before it. */
  reward: z.enum(['relative', 'gain']).optional(),
  /** A sample is kept if its predicted reward is above this. */
  threshold: fraction.optional(),
  /** How often a kept sample may come in one epoch, to make up the host's number of steps. */
  repeats: z.int().min(1).max(1000).optional(),
  /** How often a sample that neither the student nor the peer solves is drawn, beside one that is solved. Its answer may be wrong. */
  unsolvedWeight: z.number().positive().max(1).optional(),
  /** Whether the pool's answers are bare results, which serve only to verify paths. */
  finalAnswersOnly: z.boolean().optional(),
});

const FIRST_DEFAULTS = {
  holdOutRounds: 0,
  serverProbe: 'random',
  trialLoss: 'answers',
  reward: 'relative',
  threshold: 0.5,
  repeats: 1,
  unsolvedWeight: 1,
  finalAnswersOnly: false,
} as const;

export const REVISED_DEFAULTS = {
  keep: [0.1, 1],
  probe: 32,
  trials: { clusters: 10, steps: 2 },
  // After one round the second net has learnt only the error of an untrained first net, and would count each reward twice.
  exploration: 0.1,
  holdOutRounds: 1,
  serverProbe: 'novel',
  trialLoss: 'full',
  reward: 'gain',
  threshold: 0.05,
  repeats: 4,
  unsolvedWeight: 0.4,
};

export type LadaOptions = Required<z.output<typeof ladaOptions>>;

export type LadaSetup = Setup<LadaOptions, Language>;

export const withFirstDefaults = (options: z.output<typeof ladaOptions>): LadaOptions => ({
  ...FIRST_DEFAULTS,
  ...options,
});
