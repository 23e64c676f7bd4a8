import { readJobFile } from '../../jobs/node/job-file.js';
import { loadPlugins } from '../../jobs/node/plugins.js';
import { resolveWrittenJob } from '../../jobs/node/resolve.js';
import { runAsLeader } from '../../server/jobs/failover.js';
import { startQueueServer } from '../../server/queue-server.js';
import type { RunHandle } from '../../server/run/lifecycle.js';
import { startServer } from '../../server/server.js';
import type { LeaderTerm } from '../../server/storage/store-interfaces.js';
import { inputError } from '../../shared/errors.js';
import type { Output } from '../output.js';
import { ServerDisplay, showListenAddress } from '../server-display.js';
import { frontendOptions, type ServerFlags } from '../server-flags.js';
import { type TrackerFlags, trackerOptions } from '../tracker-flags.js';

type Flags = ServerFlags & TrackerFlags;

async function serveSingleJob(output: Output, path: string, flags: Flags, term?: LeaderTerm): Promise<void> {
  const { written, locate } = await readJobFile(path, flags.set ?? [], 'deployment');
  const display = new ServerDisplay(output);
  try {
    const job = await resolveWrittenJob(written, await loadPlugins(flags.plugin));
    const trackers = trackerOptions(flags);
    const server = await startServer({ ...frontendOptions(flags), term, job, trackers, onEvent: display.show });
    showListenAddress(output, server, flags);
    display.begin(job.job.rounds, server);
    try {
      display.showResults(await server.finished.finally(() => display.end()), server);
    } finally {
      await server.drain();
    }
  } catch (error) {
    throw locate(error);
  }
}

async function serveQueue(output: Output, flags: Flags, term?: LeaderTerm): Promise<void> {
  if (flags.set) throw inputError('--set needs a job. Give it to "covey submit".');
  const display = new ServerDisplay(output);
  let runHandle: RunHandle;
  let runningJob = '';
  const service = await startQueueServer({
    ...frontendOptions(flags),
    term,
    trackers: trackerOptions(flags),
    plugins: await loadPlugins(flags.plugin),
    onEvent(event) {
      if (!('job' in event)) return display.show(event);
      const reason = 'reason' in event ? event.reason : undefined;
      if (event.event === 'began' || event.job === runningJob) display.end();
      output.record({
        event: 'job',
        name: event.job,
        state: event.event === 'began' ? 'running' : event.event,
        reason,
      });
      output.print(`Job ${event.job} ${event.event}.${event.event === 'failed' ? ` ${reason}` : ''}`);
      if (event.event === 'finished') display.showResults(event.finished, runHandle);
      if (event.event !== 'began') return;
      runHandle = event.handle;
      runningJob = event.job;
      display.begin(event.rounds, runHandle);
    },
  });
  showListenAddress(output, service, flags);
  output.log(`Queue a job with: covey submit JOB --server ${flags.out}`);
  await service.stopped;
}

export function run(output: Output, path: string | undefined, flags: Flags): Promise<void> {
  const { database, blobs, keepBlobs: keepBlobsSeconds, lease: leaseSeconds } = flags;
  const onStandby = (reason: string) => {
    output.record({ event: 'standby', reason });
    output.log(`Standing by. ${reason}`);
  };
  return runAsLeader({ database, blobs, keepBlobsSeconds, leaseSeconds, onStandby }, (term) =>
    path === undefined ? serveQueue(output, flags, term) : serveSingleJob(output, path, flags, term),
  );
}
