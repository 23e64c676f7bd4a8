/** Drops every call that comes within `intervalMs` of the last one that was passed on, or of the start. It sets no timer. */
export function throttle<Args extends unknown[]>(intervalMs: number, call: (...args: Args) => void) {
  let lastMs = performance.now();
  return (...args: Args): void => {
    if (performance.now() - lastMs < intervalMs) return;
    lastMs = performance.now();
    call(...args);
  };
}
