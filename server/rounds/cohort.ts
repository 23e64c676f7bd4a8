import { cohortSizeBound } from '../../federation/aggregation/reply-pipeline.js';
import { resolveCohortRules } from '../../federation/job.js';
import type { MethodInstance } from '../../jobs/instance.js';
import { CoveyError } from '../../shared/errors.js';
import { compareNames } from '../../shared/objects.js';
import { SecretRandom } from '../../shared/random/secret.js';
import { SeededRandom } from '../../shared/random/seeded.js';

/**
 * Draws a round's clients, in id order. Under differential privacy each is drawn independently and in secret (Poisson
 * sampling), as the accountant assumes.
 */
export function sampleCohort(
  { job, accountant }: Pick<MethodInstance, 'job' | 'accountant'>,
  round: number,
  present: readonly string[],
): string[] {
  if (!accountant)
    return new SeededRandom(job.seed, round, 'cohort')
      .sample(present, resolveCohortRules(job).perRound)
      .sort(compareNames);
  const random = new SecretRandom();
  const cohort = present.filter(() => random.uniform() < accountant.q);
  if (job.privacy.secureAggregation && cohort.length > cohortSizeBound(job))
    throw new CoveyError(
      'failed',
      `it drew ${cohort.length} clients, and the secure sum has room for ${cohortSizeBound(job)}: far more have joined than clients.count says.`,
    );
  return cohort;
}
