/** Aborts on Ctrl-C, just before the process ends, so its listeners must be synchronous. */
export const interrupt = new AbortController();
