import { jobSchema } from '../../federation/job.js';
import type { JobStatus } from '../../protos/messages.js';
import { CoveyError } from '../../shared/errors.js';
import type { JobRecord } from '../storage/store-interfaces.js';

export class JobCancelledError extends CoveyError {
  constructor() {
    super('failed', 'The job was cancelled.');
  }
}

export function buildJobStatus(
  { name, job, last, note = '' }: Pick<JobRecord, 'name' | 'job' | 'last' | 'note'>,
  state: string,
  progress: JobStatus['progress'] = [],
): JobStatus {
  const { rounds, method } = jobSchema.parse(job);
  const metrics = { ...last?.metrics };
  return { name, state, method: method.name, rounds, round: last?.round ?? 0, metrics, note, progress };
}
