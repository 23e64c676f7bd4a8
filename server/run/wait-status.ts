import type { TaskWait } from '../../federation/dashboard.js';
import { formatNameList, pluralize } from '../../shared/format.js';

/** Why a round cannot open or close yet. */
export interface RoundWait {
  readonly round: number;
  /** How many more clients it needs. That is 0 if it waits only for time to pass. */
  readonly needed: number;
  /** The clients that are known and awaited. */
  readonly missing: readonly string[];
  /** A sentence that says what happens next. */
  readonly next: string;
}

/** A wait that may be routine, with every client that has yet to answer among the missing. */
export interface WaitDetails extends RoundWait {
  readonly task?: TaskWait;
}

export function describeWait({ round, needed, missing, next }: RoundWait): string {
  const reason = needed > 0 ? ` for ${pluralize(needed, 'more client')}` : '';
  const names = missing.length ? ` Missing: ${formatNameList(missing)}.` : '';
  return `Round ${round} is waiting${reason}.${names} ${next}`;
}

/** What a run is waiting for at this moment. A run waits for one thing at a time. */
export class WaitStatus {
  #describe: (() => RoundWait | undefined) | undefined;
  #describeDetails: (() => WaitDetails | undefined) | undefined;

  /** Whether the run can do nothing until a client acts or time passes. */
  get isWaiting(): boolean {
    return this.#describe !== undefined;
  }

  /** Nothing, while the run is only waiting for clients that are at work. */
  get current(): RoundWait | undefined {
    return this.#describe?.();
  }

  /** For the dashboard, which also shows a round that is not held up yet. */
  get details(): WaitDetails | undefined {
    return this.#describeDetails?.();
  }

  async during<T>(
    wait: Promise<T>,
    describe: () => RoundWait | undefined,
    describeDetails: () => WaitDetails | undefined = describe,
  ): Promise<T> {
    this.#describe = describe;
    this.#describeDetails = describeDetails;
    try {
      return await wait;
    } finally {
      this.#describe = undefined;
      this.#describeDetails = undefined;
    }
  }
}
