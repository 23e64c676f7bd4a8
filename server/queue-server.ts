import { DisposerStack } from '../shared/async/disposer-stack.js';
import { inputError } from '../shared/errors.js';
import { openAccessRecords } from './access/open-access-stores.js';
import { type Daemon, startDaemon } from './daemon.js';
import { type FrontendOptions, openFrontend } from './frontend.js';
import { JobQueue, type QueueOptions } from './jobs/job-queue.js';
import { withEventLog } from './monitoring/event-log.js';
import { RunRouter } from './rpc/run-router.js';
import { isRunFolder, lockFolder } from './storage/run-folder.js';
import { createTrackers } from './trackers/run-tracking.js';

export interface QueueServerOptions extends QueueOptions, FrontendOptions {}

/**
 * Starts a server that runs submitted jobs in turn. It stops by itself only if its records cannot be written, and
 * resumes its job at the next start.
 */
export async function startQueueServer(options: QueueServerOptions): Promise<Daemon> {
  const { out, term } = options;
  if (isRunFolder(out))
    throw inputError(`${out} is the folder of one run. Name that run's job, or choose another --out.`);
  // Each job makes its own. A bad setting is found here, and not as the failure of every job.
  createTrackers(options.trackers);
  return DisposerStack.disposeOnError(async (disposers) => {
    disposers.add(lockFolder(out));
    const onEvent = await withEventLog(options.log, options.onEvent);
    const access = await openAccessRecords(out, term, disposers);
    const router = new RunRouter({
      moreJobs: true,
      access,
      findFinalModel: (...args) => queue.findFinalModel(...args),
    });
    const queue: JobQueue = new JobQueue({ ...options, onEvent }, access, router, await access.store.jobs());
    const frontend = await openFrontend({ folder: out, access, router, jobs: queue }, options, disposers);
    return startDaemon(frontend, disposers, (closeSignal) => queue.runJobs(closeSignal), term?.signal);
  });
}
