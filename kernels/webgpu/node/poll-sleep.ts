import { setImmediate } from 'node:timers/promises';

/** Each sleep is this fraction of the wait so far, which bounds how late the end is noticed. */
const SLEEP_FRACTION = 1 / 16;
const MAX_SLEEP_MS = 2;

const neverSet = new Int32Array(new SharedArrayBuffer(4));

/**
 * Dawn polls on every turn of the event loop while work is pending, which takes a core from a software driver. A timer
 * would not slow the loop down, so this blocks the thread for a moment in each turn.
 */
export async function pollWithSleep<T>(work: Promise<T>): Promise<T> {
  const started = performance.now();
  const ended = Promise.allSettled([work]).then(() => true);
  while (!(await Promise.race([ended, setImmediate(false)])))
    Atomics.wait(neverSet, 0, 0, Math.min(MAX_SLEEP_MS, (performance.now() - started) * SLEEP_FRACTION));
  return work;
}
