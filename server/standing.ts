import { CleanUps } from '../shared/clean-ups.js';
import { onAbort } from '../shared/turns.js';
import type { Station } from './station.js';
import { claim } from './storage/run-folder.js';

/** A server that outlives its jobs, or a relay. */
export interface Standing extends Pick<Station, 'address' | 'open'> {
  /** Settles when its work has ended, or after `close`. */
  readonly stopped: Promise<void>;
  close(): Promise<void>;
}

/** Holds a folder, and a station in it, until `work` ends. That must end once its signal aborts, as it does when `until` does. */
export function stand(
  folder: string,
  open: () => Promise<Station>,
  work: (station: Station, closing: AbortSignal) => Promise<void>,
  until?: AbortSignal,
): Promise<Standing> {
  return CleanUps.onFailure(async (cleanUps) => {
    cleanUps.add(claim(folder));
    const station = await open();
    const closing = new AbortController();
    cleanUps.add(() => station.close());
    cleanUps.add(onAbort(until, () => closing.abort()));
    const stopped = work(station, closing.signal).finally(() => cleanUps.run());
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
