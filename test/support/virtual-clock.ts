/** A server's `Clock` that stands still until a test advances it, so that no machine is too slow for a deadline. */
export function createVirtualClock() {
  let nowMs = 0;
  const timers = new Set();
  const findNextTimer = (untilMs) =>
    [...timers].filter(({ dueMs }) => dueMs <= untilMs).sort((a, b) => a.dueMs - b.dueMs)[0];
  return {
    nowMs: () => nowMs,
    setTimer(delayMs, callback) {
      const timer = { dueMs: nowMs + delayMs, callback };
      timers.add(timer);
      return () => void timers.delete(timer);
    },
    /** Fires the timers that fall due, in order. Clients keep real time, so stay below four heartbeats or they expire. */
    advance(ms) {
      const untilMs = nowMs + ms;
      for (let timer = findNextTimer(untilMs); timer; timer = findNextTimer(untilMs)) {
        timers.delete(timer);
        nowMs = timer.dueMs;
        timer.callback();
      }
      nowMs = untilMs;
    },
  };
}
