import type { AnyRows, Dataset } from '../../datasets/rows.js';
import { getJobAdapter, holdOutClientRows, listSiteWarnings } from '../../domains/index.js';
import { holdOutValidationRows } from '../../domains/validation.js';
import type { Job } from '../../federation/job.js';

/** A site's data that was read once, and does not grow. */
export function staticSource(loaded: Dataset<AnyRows> & { digest: string }, job: Job, name: string) {
  const data = holdOutValidationRows(job, holdOutClientRows(job, loaded, name), name);
  return {
    data,
    warnings: listSiteWarnings(job, loaded),
    describe: () => getJobAdapter(job).computeStatistics?.(job, data),
    getVersion: () => loaded.digest,
  };
}
