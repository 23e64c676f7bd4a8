import { onAbort } from '../../shared/async/abort.js';
import { CoveyError } from '../../shared/errors.js';
import type { AcceptedReply, Accumulator } from './accumulators.js';
import { QuorumBarrier, type QuorumRules } from './quorum-barrier.js';
import type { ReplyConsumer, ReplyOutcome, SentAssignment } from './reply-receiver.js';
import type { DispatchContext } from './round-dependencies.js';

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
  #answeredCount = 0;
  /** Settles the wait in `run`. Set only while the task is open. */
  #waiter: { resolve(accepted: readonly string[]): void; reject(error: unknown): void } | undefined;

  constructor(
    private readonly context: DispatchContext,
    assignments: readonly SentAssignment[],
    private readonly rules: QuorumRules,
    readonly accumulator: Accumulator<Result>,
  ) {
    this.#assignments = new Map(assignments.map((assignment) => [assignment.clientId, assignment]));
    this.#barrier = new QuorumBarrier(rules);
  }

  /** Sends the assignments, and resolves with the accumulator's result once the barrier has closed. */
  async run(): Promise<Result> {
    const { clock, deadlineMs, signal } = this.context;
    const closed = new Promise<readonly string[]>((resolve, reject) => {
      this.#waiter = { resolve, reject };
    });
    this.#sendAssignments();
    const cancelDeadline = deadlineMs === undefined ? undefined : clock.setTimer(deadlineMs, () => this.#onDeadline());
    const stopListening = onAbort(signal, () => this.abort(signal.reason));
    try {
      const clients = await closed;
      return this.accumulator.result(clients.map((client) => this.#accepted.get(client) as AcceptedReply));
    } finally {
      cancelDeadline?.();
      stopListening();
    }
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

  #onDeadline(): void {
    this.#barrier.passDeadline();
    this.#closeIfDecided();
    if (!this.#waiter) return;
    const [{ round }] = this.#assignments.values();
    const needed = Math.max(1, this.rules.quorum - this.#accepted.size);
    this.context.emit({ event: 'waiting', round, needed, missing: [...this.#barrier.pending] });
  }

  #closeIfDecided(): void {
    const { state } = this.#barrier;
    if (state.status === 'closed') this.#close()?.resolve(state.accepted);
    if (state.status === 'failed') this.abort(new CoveyError('failed', state.reason));
  }

  /**
   * Withdraws the unanswered assignments at once, so that no reply is added after the barrier has decided. Returns the
   * waiter for the caller to settle, or nothing if the task had closed already.
   */
  #close() {
    const waiter = this.#waiter;
    if (!waiter) return undefined;
    this.#waiter = undefined;
    const { roster, receiver } = this.context;
    for (const client of this.#barrier.pending) {
      receiver.withdraw(client);
      roster.getSession(client)?.send({ withdrawal: { assignmentId: this.#assignments.get(client)?.id } });
    }
    return waiter;
  }
}
