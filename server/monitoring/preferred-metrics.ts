import { getJobAdapter } from '../../domains/index.js';
import type { Job } from '../../federation/job.js';
import { toPlainMetricName } from '../../shared/format.js';

/** A job that stops early by a metric of its choice is judged by that, and any other as its kind of model is. */
export function listPreferredMetrics(job: Job): string[] {
  const chosen = job.train.earlyStopping?.metric;
  return [...(chosen ? [toPlainMetricName(chosen)] : []), ...(getJobAdapter(job).headlineMetrics ?? [])];
}
