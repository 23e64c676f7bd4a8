import { type AnyRows, type Dataset, holdOut } from '../../datasets/rows.js';
import { computeStatistics } from '../../datasets/statistics.js';
import type { Job } from '../../federation/job.js';
import { SeededRandom } from '../../shared/random/seeded.js';

/** A site's data that was read once, and does not grow. */
export function staticSource(loaded: Dataset<AnyRows>, job: Job, name: string) {
  const data = holdOut(loaded, job.data.testFraction, new SeededRandom(job.seed, name, 'holdout'));
  return { data, describe: () => computeStatistics(data as Dataset, job.data) };
}
