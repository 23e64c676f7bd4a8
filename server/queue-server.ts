import { inputError } from '../shared/errors.js';
import { type Daemon, startDaemon } from './daemon.js';
import { type FrontendOptions, openFrontend } from './frontend.js';
import { JobQueue, type QueueOptions } from './jobs/queue.js';
import { withEventLog } from './monitoring/event-log.js';
import { isRunFolder } from './storage/run-folder.js';

export interface QueueServerOptions extends QueueOptions, FrontendOptions {}

/** A server that outlives its jobs. It stops by itself only if its records cannot be written, and resumes its job at the next start. */
export async function startQueueServer(options: QueueServerOptions): Promise<Daemon> {
  const { out } = options;
  if (isRunFolder(out))
    throw inputError(`${out} is the folder of one run. Name that run's job, or choose another --out.`);
  let queue!: JobQueue;
  async function open() {
    const onEvent = await withEventLog(options.log, options.onEvent);
    return openFrontend(
      {
        folder: out,
        moreJobs: true,
        async jobs(stores, router) {
          queue = new JobQueue({ ...options, onEvent }, stores, router, await stores.store.jobs());
          return queue;
        },
      },
      options,
    );
  }
  return startDaemon(out, open, (_, closeSignal) => queue.runJobs(closeSignal), options.term?.signal);
}
