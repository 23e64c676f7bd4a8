import { onAbort } from '../../shared/async/abort.js';
import { formatDuration, formatNameList } from '../../shared/format.js';
import type { RoundWait, WaitDetails } from '../run/wait-status.js';
import type { AcceptedReply, Accumulator } from './accumulators.js';
import { QuorumBarrier, type QuorumRules } from './quorum-barrier.js';
import type { ReplyConsumer, ReplyOutcome, SentAssignment } from './reply-receiver.js';
import type { DispatchContext } from './round-dependencies.js';
import { QuorumError, type WaitRule } from './wait-rule.js';

/** Given as the reason, since making the default one costs a stack trace. */
const TASK_CLOSED = 'The task has closed.';

export interface TaskRules extends QuorumRules {
  readonly task: string;
  readonly waitRule: WaitRule;
}

/**
 * One task of one round, from when its assignments are sent until it closes. The accumulator combines the replies, and
 * the barrier decides when enough have come.
 */
export class OpenTask<Result> implements ReplyConsumer {
  /** The size of the accepted replies. */
  bytesUp = 0;
  /** By client. */
  readonly #assignments: ReadonlyMap<string, SentAssignment>;
  readonly #barrier: QuorumBarrier;
  /** By client. */
  readonly #accepted = new Map<string, AcceptedReply>();
  readonly #closed = new AbortController();
  #answeredCount = 0;
  #deadlineAtMs: number | undefined;
  /** Settles the wait in `run`. Set only while the task is open. */
  #waiter: { resolve(accepted: readonly string[]): void; reject(error: unknown): void } | undefined;

  constructor(
    private readonly context: DispatchContext,
    assignments: readonly SentAssignment[],
    private readonly rules: TaskRules,
    readonly accumulator: Accumulator<Result>,
  ) {
    this.#assignments = new Map(assignments.map((assignment) => [assignment.clientId, assignment]));
    this.#barrier = new QuorumBarrier(rules);
  }

  /** Sends the assignments, and resolves with the accumulator's result. Throws a `QuorumError` if too few answer. */
  async run(): Promise<Result> {
    const { signal, waitStatus } = this.context;
    const closed = new Promise<readonly string[]>((resolve, reject) => {
      this.#waiter = { resolve, reject };
    });
    this.#sendAssignments();
    const stopListening = onAbort(signal, () => this.abort(signal.reason));
    this.#enforceWaitRule().catch((error) => this.abort(error));
    const clients = await waitStatus
      .during(
        closed,
        () => this.#describeHoldUp(),
        () => this.#describeDetails(),
      )
      .finally(stopListening);
    return this.accumulator.result(clients.map((client) => this.#accepted.get(client) as AcceptedReply));
  }

  onOutcome({ answers, bytes, refusal }: ReplyOutcome): void {
    for (const { assignment } of answers) this.#reportAnswer(assignment, refusal);
    const clients = answers.map(({ assignment }) => assignment.clientId);
    if (refusal === undefined) {
      for (const { assignment, keptState } of answers)
        this.#accepted.set(assignment.clientId, { client: assignment.clientId, id: assignment.id, keptState });
      this.bytesUp += bytes;
      this.#barrier.accept(clients);
    } else this.#barrier.refuse(clients, refusal);
    this.#closeIfDecided();
    // With fewer members pending, the wait rule may have something new to say.
    if (this.#barrier.isOverdue || this.rules.waitRule.maxAbsenceMs !== undefined) this.context.roster.wake();
  }

  abort(error: unknown): void {
    this.#close()?.reject(error);
  }

  /** A client that is away gets its assignment when it joins. One that was evicted never will, so it counts as refused. */
  #sendAssignments(): void {
    const { roster, receiver } = this.context;
    for (const [client, assignment] of this.#assignments) {
      receiver.expect(assignment, this);
      roster.getSession(client)?.send({ assignment });
    }
    for (const [client, reason] of roster.evicted) if (this.#assignments.has(client)) receiver.dismiss(client, reason);
    // A task with no members is closed from the start.
    this.#closeIfDecided();
  }

  #reportAnswer({ round, task, stage, clientId }: SentAssignment, refusal?: string): void {
    const { emit } = this.context;
    this.#answeredCount++;
    if (refusal !== undefined) emit({ event: 'refused', round, task, client: clientId, reason: refusal });
    if (!stage) emit({ event: 'answered', round, task, answered: this.#answeredCount, asked: this.#assignments.size });
  }

  async #enforceWaitRule(): Promise<void> {
    const { roster, clock, emit } = this.context;
    const { task, waitRule } = this.rules;
    if (waitRule.deadlineMs === undefined) return;
    const { signal } = this.#closed;
    const { pending, refusals } = this.#barrier;
    const deadlineAtMs = clock.nowMs() + waitRule.deadlineMs;
    this.#deadlineAtMs = deadlineAtMs;
    while (!signal.aborted && clock.nowMs() < deadlineAtMs && !this.#haveAllPendingLeft())
      await roster.waitForChange(signal, deadlineAtMs - clock.nowMs());

    this.#barrier.passDeadline();
    this.#closeIfDecided();
    for (let isFirstLook = true; !signal.aborted; isFirstLook = false) {
      if (waitRule.shouldGiveUp(pending))
        throw new QuorumError(
          `${formatNameList([...pending])} did not answer "${task}" in time.`,
          [...pending],
          refusals,
        );
      if (isFirstLook) emit({ event: 'waiting', ...(this.#describeHoldUp() as RoundWait) });
      await roster.waitForChange(signal);
    }
  }

  #haveAllPendingLeft(): boolean {
    const { maxAbsenceMs } = this.rules.waitRule;
    if (maxAbsenceMs === undefined) return false;
    for (const client of this.#barrier.pending)
      if ((this.context.roster.getAbsenceMs(client) ?? -1) < maxAbsenceMs) return false;
    return true;
  }

  /** Before the deadline, only members that are away are worth the operator's notice. */
  #describeHoldUp(): RoundWait | undefined {
    const { pending, isOverdue } = this.#barrier;
    return this.#describeWaitFor([...pending].filter((client) => isOverdue || !this.context.roster.getSession(client)));
  }

  #describeDetails(): WaitDetails | undefined {
    const { task: name, quorum, target, suffices, waitRule } = this.rules;
    const { pending, isOverdue } = this.#barrier;
    const wait = this.#describeWaitFor([...pending]);
    if (!wait || this.#deadlineAtMs === undefined) return undefined;
    const secondsLeft = isOverdue
      ? 0
      : Math.max(0, Math.ceil((this.#deadlineAtMs - this.context.clock.nowMs()) / 1000));
    const isSureToGoOn = wait.needed === 0 && !suffices;
    const atDeadline = isSureToGoOn ? 'It has its quorum, so at its deadline it goes on without them.' : wait.next;
    const earlierEnds = [
      target !== undefined && target < this.#assignments.size && `It goes on as soon as ${target} have answered.`,
      waitRule.maxAbsenceMs !== undefined && 'It does not wait that long for clients that have left.',
    ];
    return {
      ...wait,
      next: [atDeadline, ...(isOverdue ? [] : earlierEnds)].filter(Boolean).join(' '),
      task: { name, asked: this.#assignments.size, accepted: this.#accepted.size, quorum, secondsLeft },
    };
  }

  #describeWaitFor(missing: readonly string[]): RoundWait | undefined {
    const { quorum, waitRule } = this.rules;
    const { isOverdue } = this.#barrier;
    if (missing.length === 0 || waitRule.deadlineMs === undefined) return undefined;
    const [{ round }] = this.#assignments.values();
    const needed = Math.max(isOverdue ? 1 : 0, quorum - this.#accepted.size);
    const deadline = formatDuration(waitRule.deadlineMs / 1000);
    const shortfall = waitRule.describeShortfall(new Set(missing));
    const next = isOverdue
      ? `Its deadline has passed, so ${shortfall}.`
      : `At its deadline of ${deadline} it goes on if ${quorum} ${quorum === 1 ? 'has' : 'have'} answered. If not, ${shortfall}.`;
    return { round, needed, missing, next };
  }

  #closeIfDecided(): void {
    const { state, refusals } = this.#barrier;
    if (state.status === 'closed') this.#close()?.resolve(state.accepted);
    if (state.status === 'failed') this.abort(new QuorumError(state.reason, [], refusals));
  }

  /**
   * Withdraws the unanswered assignments at once, so that no reply is added after the barrier has decided. Returns the
   * waiter for the caller to settle, or nothing if the task had closed already.
   */
  #close() {
    const waiter = this.#waiter;
    if (!waiter) return undefined;
    this.#waiter = undefined;
    this.#closed.abort(TASK_CLOSED);
    const { roster, receiver } = this.context;
    for (const client of this.#barrier.pending) {
      receiver.withdraw(client);
      roster.getSession(client)?.send({ withdrawal: { assignmentId: this.#assignments.get(client)?.id } });
    }
    return waiter;
  }
}
