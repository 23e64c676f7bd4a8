import type { ReplyPipeline } from '../../federation/aggregation/reply-pipeline.js';
import { totalsToValues } from '../../federation/aggregation/reply-totals.js';
import { addRelease, type PrivacyAccountant, type PrivacySpent } from '../../federation/privacy/accountant.js';
import type { GaussianMechanism } from '../../federation/privacy/gaussian-mechanism.js';
import { CoveyError } from '../../shared/errors.js';
import { SecretRandom } from '../../shared/random/secret.js';
import { createRobustAccumulator, createSumAccumulator, type ReplyCheck, type ReplyTotals } from './accumulators.js';
import { getRoundQuorum, isCohortFinal } from './cohort.js';
import type { JournalEntry, ReleasedSum, RoundJournal } from './round-journal.js';
import { sumSecurely } from './secure-sum.js';
import type { TaskDispatcher, TaskRequest } from './task-dispatcher.js';
import { QuorumError } from './wait-rule.js';

export interface AggregateOptions {
  readonly how: 'sum' | 'mean';
  readonly pipeline: ReplyPipeline;
  readonly check?: ReplyCheck;
  /** Needed if the pipeline adds noise. */
  readonly accountant?: PrivacyAccountant;
  readonly dispatcher: TaskDispatcher;
  readonly journal: RoundJournal;
}

type ReleasedEntry = JournalEntry & { readonly released: ReleasedSum };

function collectTotals(
  request: TaskRequest,
  options: AggregateOptions,
  interrupted?: JournalEntry,
): Promise<ReplyTotals> {
  const { pipeline, check, dispatcher } = options;
  if (pipeline.masking) return sumSecurely(request, pipeline.masking, options, interrupted);
  const accumulator = pipeline.rule
    ? createRobustAccumulator(pipeline, pipeline.rule, check)
    : createSumAccumulator(pipeline, { check, clipNorm: request.clipNorm, reports: dispatcher.context.reports });
  return dispatcher.dispatch(request, accumulator);
}

async function releaseWithoutNoise(
  request: TaskRequest,
  options: AggregateOptions,
  interrupted?: JournalEntry,
): Promise<ReleasedEntry> {
  const { how, pipeline, journal } = options;
  const { totals, accepted, clipped = 0, free } = await collectTotals(request, options, interrupted);
  const values = totalsToValues(pipeline.fields, totals, how);
  free?.();
  const entry = { task: request.task, accepted, released: { values, clipped } };
  // A plain sum can safely be done over, so it is not stored.
  if (pipeline.masking) await journal.write(request.turn, entry);
  return entry;
}

/**
 * A cohort that cannot be drawn again goes on with whoever has answered: the noise and the divisor are the same for any
 * number of clients. If nobody has, or the secure sum cannot be opened, the sum is empty.
 */
async function collectFromFinalCohort(
  request: TaskRequest,
  options: AggregateOptions,
  interrupted?: JournalEntry,
): Promise<ReplyTotals> {
  const { round, context } = options.dispatcher;
  const quorum = options.pipeline.masking ? request.quorum : Math.min(1, request.quorum);
  try {
    return await collectTotals({ ...request, quorum }, options, interrupted);
  } catch (error) {
    // So many refusals point to the job itself, which should not go on to spend its budget on noise.
    if (!(error instanceof QuorumError) || error.refusals.size >= getRoundQuorum(context.job)) throw error;
    context.emit({ event: 'warning', round, message: `The sum of "${request.task}" is only noise: ${error.message}` });
    return { totals: [], accepted: [] };
  }
}

async function releaseWithNoise(
  request: TaskRequest,
  options: AggregateOptions,
  mechanism: GaussianMechanism,
  interrupted?: JournalEntry,
): Promise<ReleasedEntry> {
  const { task, turn } = request;
  const { how, journal } = options;
  const accountant = options.accountant as PrivacyAccountant;
  const account = addRelease(journal.account as PrivacySpent, journal.charges);
  if (!accountant.allows(account))
    throw new CoveyError('failed', `one more sum of "${task}" would pass privacy.dp.epsilon.`);
  const clipNorm = account.clipNorms[task] ?? accountant.options.clipNorm;
  const { noiseMultiplier } = account;
  const collect = isCohortFinal(accountant, journal) ? collectFromFinalCohort : collectTotals;
  const { totals, accepted, free } = await collect({ ...request, clipNorm, noiseMultiplier }, options, interrupted);
  const noised = mechanism.release(totals, how, {
    clipNorm,
    noiseMultiplier,
    expected: accountant.expectedCohortSize,
    random: new SecretRandom(),
  });
  free?.();
  // The count of clipped values has no noise, and so is withheld.
  const entry = { task, accepted, released: { values: noised.values, clipped: 0 } };
  await journal.write(turn, entry, { ...account, clipNorms: { ...account.clipNorms, [task]: noised.clipNorm } });
  return entry;
}

/** A sum that an earlier attempt at the round has released is read from the journal, and never done again. */
async function releaseOnce(request: TaskRequest, options: AggregateOptions): Promise<ReleasedEntry> {
  const earlier = await options.journal.read(request.turn);
  if (earlier && earlier.task !== request.task)
    throw new CoveyError(
      'failed',
      `an earlier attempt had summed "${earlier.task}" where the method now asks for "${request.task}".`,
    );
  if (earlier?.released) return { ...earlier, released: earlier.released };
  const { mechanism } = options.pipeline;
  return mechanism
    ? releaseWithNoise(request, options, mechanism, earlier)
    : releaseWithoutNoise(request, options, earlier);
}

/** Carries out a method's `sum` or `mean` as the job asks: plainly, by a robust rule or securely, and with or without noise. */
export async function aggregate(request: TaskRequest, options: AggregateOptions) {
  const { accepted, released } = await releaseOnce(request, options);
  const values = options.pipeline.mechanism?.restore(released.values) ?? released.values;
  return { accepted, values, clipped: released.clipped };
}
