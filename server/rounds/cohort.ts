import { cohortSizeBound } from '../../federation/aggregation/reply-pipeline.js';
import { type Job, resolveCohortRules } from '../../federation/job.js';
import type { PrivacyAccountant } from '../../federation/privacy/accountant.js';
import { MIN_SUMMANDS } from '../../federation/secure/parameters.js';
import type { MethodInstance } from '../../jobs/instance.js';
import { CoveyError } from '../../shared/errors.js';
import { compareNames } from '../../shared/objects.js';
import { SecretRandom } from '../../shared/random/secret.js';
import { SeededRandom } from '../../shared/random/seeded.js';

/** A secret draw that expects this many clients gives too few for a secure sum about once in 400 rounds. */
const MIN_EXPECTED_SUMMANDS = 10;

/** The fewest accepted replies with which a task of this job can close. */
export const getRoundQuorum = (job: Job) =>
  Math.max(resolveCohortRules(job).quorum, job.privacy.secureAggregation ? MIN_SUMMANDS : 1);

/** The fewest clients from which a cohort may be drawn. */
export function countMinimumCandidates(job: Job, accountant?: PrivacyAccountant): number {
  const isSecretSecureDraw = job.privacy.secureAggregation && accountant && accountant.q < 1;
  return Math.max(getRoundQuorum(job), isSecretSecureDraw ? Math.ceil(MIN_EXPECTED_SUMMANDS / accountant.q) : 0);
}

/**
 * Whether differential privacy forbids another draw. A second secret draw would raise each client's chance of being in
 * the round, and once a sum has been noised, another attempt would spend privacy again.
 */
export const isCohortFinal = (accountant: PrivacyAccountant | undefined, { charges }: { charges: number }) =>
  accountant !== undefined && (accountant.q < 1 || charges > 0);

/**
 * Draws a round's clients, in id order. Under differential privacy each is drawn independently and in secret (Poisson
 * sampling), as the accountant assumes.
 */
export function sampleCohort(
  { job, accountant }: Pick<MethodInstance, 'job' | 'accountant'>,
  round: number,
  present: readonly string[],
  size = resolveCohortRules(job).perRound,
): string[] {
  if (!accountant) return new SeededRandom(job.seed, round, 'cohort').sample(present, size).sort(compareNames);
  const random = new SecretRandom();
  const cohort = present.filter(() => random.uniform() < accountant.q);
  if (job.privacy.secureAggregation && cohort.length > cohortSizeBound(job))
    throw new CoveyError(
      'failed',
      `it drew ${cohort.length} clients, and the secure sum has room for ${cohortSizeBound(job)}: far more have joined than clients.count says.`,
    );
  return cohort;
}
