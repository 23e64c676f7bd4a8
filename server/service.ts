import { inputError } from '../shared/errors.js';
import { JobQueue, type QueueOptions } from './queue.js';
import { type Standing, stand } from './standing.js';
import { openStation, type StationOptions } from './station.js';
import { holdsRun } from './storage/run-folder.js';
import { logging } from './watch/log.js';

export interface ServiceOptions extends QueueOptions, StationOptions {}

/** A server that outlives its jobs. It stops by itself only if its records cannot be written, and resumes its job at the next start. */
export async function startService(options: ServiceOptions): Promise<Standing> {
  const { out } = options;
  if (holdsRun(out)) throw inputError(`${out} is the folder of one run. Name that run's job, or choose another --out.`);
  let queue!: JobQueue;
  async function open() {
    const onEvent = await logging(options.log, options.onEvent);
    return openStation(
      {
        folder: out,
        moreJobs: true,
        async jobs(records, reception) {
          queue = new JobQueue({ ...options, onEvent }, records, reception, await records.store.jobs());
          return queue;
        },
      },
      options,
    );
  }
  return stand(out, open, (_, closing) => queue.work(closing), options.term?.signal);
}
