import { CleanUps } from '../shared/clean-ups.js';
import { inputError } from '../shared/errors.js';
import { tryLock } from '../shared/node/lock.js';
import { onAbort } from '../shared/turns.js';
import { JobQueue, type QueueOptions } from './queue.js';
import { openStation, type Station, type StationOptions } from './station.js';
import { holdsRun } from './storage/run-folder.js';
import { logging } from './watch/log.js';

export interface ServiceOptions extends QueueOptions, StationOptions {}

export interface Service extends Pick<Station, 'address' | 'open'> {
  /** Settles only after `close`, or if the server's own records cannot be written. */
  readonly stopped: Promise<void>;
  /** The job that is running is resumed at the next start. */
  close(): Promise<void>;
}

/** A server that outlives its jobs. */
export function startService(options: ServiceOptions): Promise<Service> {
  const { out } = options;
  return CleanUps.onFailure(async (cleanUps) => {
    if (holdsRun(out))
      throw inputError(`${out} is the folder of one run. Name that run's job, or choose another --out.`);
    const unlock = tryLock(out);
    if (!unlock) throw inputError(`Another Covey is running in ${out}. Stop it, or choose another --out.`);
    cleanUps.add(unlock);

    const onEvent = await logging(options.log, options.onEvent);
    let queue!: JobQueue;
    const station = await openStation(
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
    cleanUps.add(() => station.close());
    const closing = new AbortController();
    cleanUps.add(onAbort(options.term?.signal, () => closing.abort()));
    const stopped = queue.work(closing.signal).finally(() => cleanUps.run());
    return {
      address: station.address,
      open: station.open,
      stopped,
      close() {
        closing.abort();
        return stopped;
      },
    };
  });
}
