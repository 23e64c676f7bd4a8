import { jobSchema } from '../methods/job.js';
import type { JobStatus } from '../protos/messages.js';
import { CoveyError } from '../shared/errors.js';
import { counted } from '../shared/words.js';
import type { ServerEvent } from './events.js';
import type { JobRecord } from './storage/storage.js';

export class Cancelled extends CoveyError {
  constructor() {
    super('failed', 'The job was cancelled.');
  }
}

const MAX_NAMES = 8;

/** Passes a run's events on, and remembers whom the run is held up by. */
export class Waiting {
  #waiting = '';
  #declined = '';

  constructor(private readonly next?: (event: ServerEvent) => void) {}

  get note(): string {
    return this.#waiting && this.#waiting + this.#declined;
  }

  readonly onEvent = (event: ServerEvent) => {
    if (event.event === 'waiting') {
      const missing = event.missing.length ? ` Missing: ${event.missing.slice(0, MAX_NAMES).join(', ')}.` : '';
      this.#waiting = `Round ${event.round} is waiting for ${counted(event.needed, 'more client')}.${missing}`;
    } else if (event.event === 'declined') this.#declined = ` ${event.client ?? 'A client'} declined: ${event.reason}.`;
    else if (['joined', 'answered', 'round'].includes(event.event)) this.#waiting = '';
    this.next?.(event);
  };
}

export function statusOf(
  { name, job, last, note = '' }: Pick<JobRecord, 'name' | 'job' | 'last' | 'note'>,
  state: string,
): JobStatus {
  const { rounds, method } = jobSchema.parse(job);
  return { name, state, method: method.name, rounds, round: last?.round ?? 0, metrics: { ...last?.metrics }, note };
}
