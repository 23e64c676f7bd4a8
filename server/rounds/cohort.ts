import { cohortBound } from '../../methods/aggregation/route.js';
import type { Instance } from '../../methods/instance.js';
import { cohortRules } from '../../methods/job.js';
import { CoveyError } from '../../shared/errors.js';
import { SeededRandom } from '../../shared/random.js';
import { byName } from '../../shared/records.js';
import { SecretRandom } from '../../shared/secret-random.js';

/** In id order. Under differential privacy each client is drawn on its own and in secret, as the accountant assumes. */
export function drawCohort(
  { job, budget }: Pick<Instance, 'job' | 'budget'>,
  round: number,
  present: readonly string[],
): string[] {
  if (!budget)
    return new SeededRandom(job.seed, round, 'cohort').sample(present, cohortRules(job).perRound).sort(byName);
  const random = new SecretRandom();
  const cohort = present.filter(() => random.uniform() < budget.q);
  if (job.privacy.secureAggregation && cohort.length > cohortBound(job))
    throw new CoveyError(
      'failed',
      `it drew ${cohort.length} clients, and the secure sum has room for ${cohortBound(job)}: far more have joined than clients.count says.`,
    );
  return cohort;
}
