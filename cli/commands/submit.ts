import { loadPlugins } from '../../methods/node/plugins.js';
import { checkJob } from '../../methods/registry.js';
import { callAdmin, Unreachable } from '../../server/admin-client.js';
import { CoveyError } from '../../shared/errors.js';
import { pause } from '../../shared/turns.js';
import { counted } from '../../shared/words.js';
import { readJobFile, resolvePaths, runName } from '../../simulations/job-file.js';
import type { AdminFlags, JobFlags } from '../flags.js';
import { metricsLine } from '../format.js';
import type { Output } from '../output.js';

const POLL_MS = 500;

/** It outlasts a restart of the server, as the job does. */
async function follow(output: Output, server: string | undefined, name: string): Promise<void> {
  for (let said = ''; ; await pause(POLL_MS)) {
    const listed = await callAdmin(server, 'ListJobs', {}).catch((error) => {
      if (!(error instanceof Unreachable)) throw error;
    });
    const job = listed?.jobs.find((each) => each.name === name);
    const line = job
      ? `${job.state}  round ${job.round}/${job.rounds}  ${metricsLine(job.metrics)}  ${job.note}`.trimEnd()
      : 'The server does not answer. Waiting for it.';
    if (job?.state === 'failed' || job?.state === 'cancelled')
      throw new CoveyError('failed', `${name} ${job.state === 'failed' ? `failed. ${job.note}` : 'was cancelled.'}`);
    if (line !== said) {
      if (job) output.record({ event: 'status', ...job });
      output.say(line);
    }
    said = line;
    if (job?.state === 'finished') return;
  }
}

export async function run(
  output: Output,
  path: string,
  flags: JobFlags & AdminFlags & { name?: string; wait?: boolean },
): Promise<void> {
  const { written, locate } = await readJobFile(path, flags.set ?? [], 'deployment');
  // The server has a working directory of its own.
  const { job } = await checkJob(resolvePaths(written, process.cwd()), await loadPlugins(flags.plugin)).catch(
    (error) => {
      throw locate(error);
    },
  );
  const name = flags.name ?? runName(path, job);
  const { ahead } = await callAdmin(flags.server, 'SubmitJob', { name, jobJson: JSON.stringify(job) });
  output.record({ event: 'submitted', name, ahead });
  output.say(
    `Submitted ${name}${ahead ? `, behind ${counted(ahead, 'other job')}` : ''}. Its results go to jobs/${name} in the server's folder.`,
  );
  if (flags.wait) await follow(output, flags.server, name);
}
