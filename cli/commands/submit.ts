import { formatRoundOutOf } from '../../federation/schedule.js';
import { chooseRunName, readJobFile, resolvePaths } from '../../jobs/node/job-file.js';
import { loadPlugins } from '../../jobs/node/plugins.js';
import { resolveWrittenJob } from '../../jobs/node/resolve.js';
import { callAdmin, ServerUnreachableError } from '../../server/access/admin-client.js';
import { sleep } from '../../shared/async/abort.js';
import { CoveyError } from '../../shared/errors.js';
import { pluralize } from '../../shared/format.js';
import type { AdminFlags, JobFlags } from '../flags.js';
import { formatMetrics } from '../format.js';
import type { Output } from '../output.js';

const POLL_MS = 500;

/** Returns nothing if the server cannot be reached. */
async function fetchJobStatus(server: string | undefined, name: string) {
  try {
    const { jobs } = await callAdmin(server, 'ListJobs', {});
    return jobs.find((job) => job.name === name);
  } catch (error) {
    if (error instanceof ServerUnreachableError) return undefined;
    throw error;
  }
}

/** Polls a job until it ends. It keeps polling while the server restarts, since the job then resumes. */
async function followJob(output: Output, server: string | undefined, name: string): Promise<void> {
  let lastLine = '';
  while (true) {
    const job = await fetchJobStatus(server, name);
    if (job?.state === 'failed') throw new CoveyError('failed', `${name} failed. ${job.note}`);
    if (job?.state === 'cancelled') throw new CoveyError('failed', `${name} was cancelled.`);
    const line = job
      ? `${job.state}  round ${formatRoundOutOf(job.round, job.rounds)}  ${formatMetrics(job.metrics)}  ${job.note}`.trimEnd()
      : 'The server does not answer. Waiting for it.';
    if (line !== lastLine) {
      if (job) output.record({ event: 'status', ...job });
      output.print(line);
    }
    if (job?.state === 'finished') return;
    lastLine = line;
    await sleep(POLL_MS);
  }
}

export async function run(
  output: Output,
  path: string,
  flags: JobFlags & AdminFlags & { name?: string; wait?: boolean },
): Promise<void> {
  const { written, locate } = await readJobFile(path, flags.set ?? [], 'deployment');
  // Paths are made absolute, because the server has another working directory.
  const job = resolvePaths(written, process.cwd());
  const resolved = await resolveWrittenJob(job, await loadPlugins(flags.plugin)).catch((error) => {
    throw locate(error);
  });
  const { jobs } = await callAdmin(flags.server, 'ListJobs', {});
  const name = flags.name ?? chooseRunName(path, resolved, (each) => jobs.some((listed) => listed.name === each));
  const { ahead } = await callAdmin(flags.server, 'SubmitJob', { name, jobJson: JSON.stringify(job) });
  output.record({ event: 'submitted', name, ahead });
  output.print(
    `Submitted ${name}${ahead ? `, behind ${pluralize(ahead, 'other job')}` : ''}. Its results go to jobs/${name} in the server's folder.`,
  );
  if (flags.wait) await followJob(output, flags.server, name);
}
