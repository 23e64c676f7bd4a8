import { CoveyError } from '../../shared/errors.js';

/** How long a task waits for its members. */
export interface WaitRule {
  /** How long it waits for more than its quorum. Without a deadline, it waits for every member. */
  readonly deadlineMs?: number;
  /** If set, the deadline also passes once all who have yet to answer have been away for this long. */
  readonly maxAbsenceMs?: number;
  /** Asked, again and again, while the task is past its deadline and below its quorum. */
  shouldGiveUp(pending: ReadonlySet<string>): boolean;
  /** For the operator: a clause that says what happens then. */
  describeShortfall(pending: ReadonlySet<string>): string;
}

/** A task has ended without its quorum. Nothing of its replies has been used. */
export class QuorumError extends CoveyError {
  constructor(
    message: string,
    /** The members that had not answered by the deadline. */
    readonly overdue: readonly string[] = [],
    /** Why each refused member was refused. */
    readonly refusals: ReadonlyMap<string, string> = new Map(),
  ) {
    super('failed', message);
  }
}
