import { jobSchema } from '../../federation/job.js';
import type { JobStatus } from '../../protos/messages.js';
import { CoveyError } from '../../shared/errors.js';
import { pluralize } from '../../shared/format.js';
import type { ServerEvent } from '../events.js';
import type { JobRecord } from '../storage/store-interfaces.js';

export class JobCancelledError extends CoveyError {
  constructor() {
    super('failed', 'The job was cancelled.');
  }
}

const MAX_NAMES = 8;

/** Passes a run's events on, and remembers whom the run is waiting for, for "covey status". */
export class StragglerTracker {
  #waitingNote = '';
  #declinedNote = '';

  constructor(private readonly next?: (event: ServerEvent) => void) {}

  get note(): string {
    return this.#waitingNote && this.#waitingNote + this.#declinedNote;
  }

  readonly onEvent = (event: ServerEvent) => {
    if (event.event === 'waiting') {
      const missing = event.missing.length ? ` Missing: ${event.missing.slice(0, MAX_NAMES).join(', ')}.` : '';
      this.#waitingNote = `Round ${event.round} is waiting for ${pluralize(event.needed, 'more client')}.${missing}`;
    } else if (event.event === 'declined')
      this.#declinedNote = ` ${event.client ?? 'A client'} declined: ${event.reason}.`;
    else if (['joined', 'answered', 'round'].includes(event.event)) this.#waitingNote = '';
    this.next?.(event);
  };
}

export function buildJobStatus(
  { name, job, last, note = '' }: Pick<JobRecord, 'name' | 'job' | 'last' | 'note'>,
  state: string,
): JobStatus {
  const { rounds, method } = jobSchema.parse(job);
  return { name, state, method: method.name, rounds, round: last?.round ?? 0, metrics: { ...last?.metrics }, note };
}
