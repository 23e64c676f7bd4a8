import { loadPlugins } from '../../methods/node/plugins.js';
import { checkJob } from '../../methods/registry.js';
import { whenActive } from '../../server/failover.js';
import { startService } from '../../server/service.js';
import type { Sitting } from '../../server/sitting.js';
import { startServer } from '../../server/start.js';
import type { Term } from '../../server/storage/storage.js';
import { inputError } from '../../shared/errors.js';
import { readJobFile } from '../../simulations/job-file.js';
import type { Output } from '../output.js';
import { Display, type ServerFlags, sayWhere, stationOf } from '../serving.js';

async function serveOne(output: Output, path: string, flags: ServerFlags, term?: Term): Promise<void> {
  const { written, locate } = await readJobFile(path, flags.set ?? [], 'deployment');
  const display = new Display(output);
  try {
    const job = await checkJob(written, await loadPlugins(flags.plugin));
    const server = await startServer({ ...stationOf(flags), term, job, onEvent: display.show });
    sayWhere(output, server, flags);
    display.begin(job.job.rounds, server);
    try {
      display.conclude(await server.finished.finally(() => display.end()), server);
    } finally {
      await server.drain();
    }
  } catch (error) {
    throw locate(error);
  }
}

async function serveQueue(output: Output, flags: ServerFlags, term?: Term): Promise<void> {
  if (flags.set) throw inputError('--set needs a job. Give it to "covey submit".');
  const display = new Display(output);
  let sitting: Sitting;
  let running = '';
  const service = await startService({
    ...stationOf(flags),
    term,
    plugins: await loadPlugins(flags.plugin),
    onEvent(event) {
      if (!('job' in event)) return display.show(event);
      const reason = 'reason' in event ? event.reason : undefined;
      if (event.event === 'began' || event.job === running) display.end();
      output.record({
        event: 'job',
        name: event.job,
        state: event.event === 'began' ? 'running' : event.event,
        reason,
      });
      output.say(`Job ${event.job} ${event.event}.${event.event === 'failed' ? ` ${reason}` : ''}`);
      if (event.event === 'finished') display.conclude(event.finished, sitting);
      if (event.event !== 'began') return;
      ({ sitting, job: running } = event);
      display.begin(event.rounds, sitting);
    },
  });
  sayWhere(output, service, flags);
  output.note(`Queue a job with: covey submit JOB --server ${flags.out}`);
  await service.stopped;
}

export function run(output: Output, path: string | undefined, flags: ServerFlags): Promise<void> {
  const { database, blobs, keepBlobs: keepBlobsSeconds, lease: leaseSeconds } = flags;
  const onStandby = (reason: string) => {
    output.record({ event: 'standby', reason });
    output.note(`Standing by. ${reason}`);
  };
  return whenActive({ database, blobs, keepBlobsSeconds, leaseSeconds, onStandby }, (term) =>
    path === undefined ? serveQueue(output, flags, term) : serveOne(output, path, flags, term),
  );
}
