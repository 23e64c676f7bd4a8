/** The time that a run goes by: its deadlines, heartbeats and timings. A test passes in a clock that it advances itself. */
export interface Clock {
  /** Monotonic, from an arbitrary origin. */
  nowMs(): number;
  /** Calls `callback` once, after the delay. Returns the function that cancels the timer. */
  setTimer(delayMs: number, callback: () => void): () => void;
}

export const systemClock: Clock = {
  nowMs: () => performance.now(),
  setTimer(delayMs, callback) {
    const timer = setTimeout(callback, delayMs);
    return () => clearTimeout(timer);
  },
};

/** Returns the function that stops the calls. Calls that a pause of the process has missed are not made up. */
export function callEvery(clock: Clock, intervalMs: number, callback: () => void): () => void {
  let cancelTimer = clock.setTimer(intervalMs, tick);
  function tick() {
    cancelTimer = clock.setTimer(intervalMs, tick);
    callback();
  }
  return () => cancelTimer();
}
