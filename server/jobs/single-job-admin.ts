import { inputError } from '../../shared/errors.js';
import type { AuditLog } from '../access/audit-log.js';
import type { JobAdmin } from '../rpc/admin-handlers.js';
import type { Run } from '../run/run.js';
import { buildJobStatus, JobCancelledError } from './job-status.js';

function getJobState({ end, signal }: Run): string {
  if (!end) return 'running';
  if (!end.failure) return 'finished';
  return signal.reason instanceof JobCancelledError ? 'cancelled' : 'failed';
}

/** Answers the admin's calls about jobs on a server that was started with its one job. */
export function createSingleJobAdmin(run: Run, audit: AuditLog): JobAdmin {
  const { name, job } = run;
  return {
    async submit() {
      throw inputError('This server was started with its one job. For a queue, start "covey server" with none.');
    },
    async cancel(request) {
      if (request.name && request.name !== name) throw inputError(`This server's one job is "${name}".`);
      run.stop(new JobCancelledError());
      audit.record('cancelled', { job: name });
      return { name };
    },
    async list() {
      const note = run.end?.failure ?? run.waitNote;
      return { jobs: [buildJobStatus({ name, job, last: run.last, note }, getJobState(run), run.progress.list())] };
    },
  };
}
