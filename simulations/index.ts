import type { ServerEvent } from '../server/events.js';
import { type SimulateOptions as AllOptions, simulate as run, type Simulated } from './simulate.js';

export { CoveyError } from '../shared/errors.js';
export type { Simulated };

export type SimulateOptions = Pick<
  AllOptions,
  'out' | 'backend' | 'threads' | 'memory' | 'workers' | 'plugins' | 'maxSpoolBytes' | 'trackers' | 'signal'
> & {
  onEvent?(event: ServerEvent): void;
};

/**
 * Runs a job as `covey simulate` does. `job` is the content of a job file, with paths relative to the working
 * directory.
 */
export const simulate = (job: unknown, { onEvent, ...options }: SimulateOptions): Promise<Simulated> =>
  run({ ...options, job, onEvent: (event) => event.event !== 'started' && onEvent?.(event) });
