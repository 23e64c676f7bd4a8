/** Aborts on Ctrl-C, just before the process ends, so its listeners must do their work at once. */
export const interrupt = new AbortController();
