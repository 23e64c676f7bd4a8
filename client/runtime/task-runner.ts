import { parseAssignmentRound } from '../../federation/wire.js';
import type { MethodInstance } from '../../jobs/instance.js';
import type { Engine } from '../../kernels/engine.js';
import type { Assignment, Payload, Settlement } from '../../protos/messages.js';
import { Mutex } from '../../shared/async/mutex.js';
import { CoveyError, getErrorMessage, isMachineFault } from '../../shared/errors.js';
import { toPrintable } from '../../shared/printable.js';
import { PayloadTransfers, type TaskAnswer } from '../transport/transfers.js';
import { NotFoundError, type Transport } from '../transport/transport.js';
import type { Participant, TaskContext } from './participant.js';

export type TaskEvent = { client: string; round: number; task: string } & (
  | { event: 'started' }
  | { event: 'accepted' | 'late'; seconds: number }
  | { event: 'refused'; reason: string }
  | { event: 'warning'; message: string }
);

export interface TaskRunnerOptions {
  readonly engine: Engine;
  /** Sends a handler's error message to the server. By default it is not sent, since it may quote data. */
  readonly shareErrors?: boolean;
  onEvent?(event: TaskEvent): void;
}

/** Computes the answer to one assignment. */
export type AssignmentHandler = (request: Uint8Array, context: TaskContext) => Promise<TaskAnswer>;

/** A transport, and whether the client has abandoned it. */
export interface Connection {
  readonly transport: Transport;
  readonly isLost: () => boolean;
  /** Abandons the connection because of this error. */
  drop(error: unknown): void;
  /** A reply is sent only if this resolves. */
  beforeReply?(assignment: Assignment): Promise<void>;
}

/** What the server is told about a handler's error. A payload error is safe to share: it names only fields and tensors. */
function describeFailure(error: unknown, shareErrors = false): string {
  const safeToShare = error instanceof CoveyError && error.code === 'payload';
  return shareErrors || safeToShare
    ? getErrorMessage(error)
    : 'the task failed on the client, whose own output says why';
}

/**
 * Runs assignments one at a time, for all the clients of a process. It outlives connections: training continues when
 * one is lost, so the reply is ready when the server repeats the assignment on the next.
 */
export class TaskRunner {
  readonly transfers = new PayloadTransfers();
  readonly #mutex = new Mutex();
  readonly #pending = new Set<{ assignment: Assignment; cancel: AbortController }>();
  /** The upload in progress, which overlaps with the next client's computation. */
  #delivery: { sender?: Participant; done?: Promise<void> } = {};
  /** Replies that the server has not yet accepted or refused, by assignment id. */
  readonly #unacknowledged = new Map<string, TaskAnswer>();

  constructor(private readonly options: TaskRunnerOptions) {}

  enqueue(connection: Connection, participant: Participant, assignment: Assignment, handler: AssignmentHandler): void {
    const pending = { assignment, cancel: new AbortController() };
    const { signal } = pending.cancel;
    const fail = (error: unknown) => {
      if (!signal.aborted && !(error instanceof NotFoundError)) connection.drop(error);
    };
    const end = () => void this.#pending.delete(pending);
    this.#pending.add(pending);
    void this.#mutex.runExclusive(async () => {
      if (this.#delivery.sender === participant) await this.#delivery.done;
      if (connection.isLost() || signal.aborted) return end();
      const deliver = await this.#runAssignment(connection, participant, assignment, handler, signal).catch(fail);
      if (!deliver) return end();
      await this.#delivery.done;
      this.#delivery = { sender: participant, done: deliver().catch(fail).finally(end) };
    });
  }

  /** Stops work on the assignments that `matches` picks, at their next step. */
  cancel(matches: (assignment: Assignment) => boolean): void {
    for (const { assignment, cancel } of this.#pending) if (matches(assignment)) cancel.abort();
  }

  /** Handles the server's notice that rounds are committed: cancels their work, and prunes their files. */
  applySettlement(
    connection: Connection,
    instance: MethodInstance | undefined,
    participants: ReadonlyMap<string, Participant>,
    { round, stateIds, openAssignmentIds: open }: Settlement,
  ): void {
    this.cancel(
      (assignment) =>
        assignment.round <= round && Object.hasOwn(stateIds, assignment.clientId) && !open.includes(assignment.id),
    );
    const pruneCommitted = async () => {
      await this.#delivery.done;
      for (const id of this.#unacknowledged.keys())
        if (parseAssignmentRound(id) <= round) this.#unacknowledged.delete(id);
      for (const [id, stateId] of Object.entries(stateIds))
        await participants.get(id)?.applySettlement(instance, round, stateId, open);
    };
    this.#mutex.runExclusive(pruneCommitted).catch(connection.drop);
  }

  /** Cancels all work, and waits until it has stopped. */
  async cancelAll(): Promise<void> {
    this.cancel(() => true);
    await this.#mutex.idle();
    await this.#delivery.done;
  }

  /** Computes an assignment's answer, or finds the saved one. Returns the function that uploads it. */
  async #runAssignment(
    { transport, beforeReply }: Connection,
    participant: Participant,
    assignment: Assignment,
    handler: AssignmentHandler,
    signal: AbortSignal,
  ) {
    const { engine, shareErrors, onEvent } = this.options;
    const eventFields = { client: participant.id, round: assignment.round, task: toPrintable(assignment.task) };
    const startMs = performance.now();
    let answer: TaskAnswer | undefined =
      this.#unacknowledged.get(assignment.id) ?? (await participant.roundStore.readAnswer(assignment.id));
    if (!answer) {
      if (!assignment.stage) onEvent?.({ ...eventFields, event: 'started' });
      const request = await this.transfers.fetch(transport, assignment.request as Payload, signal);
      const warn = (message: string) => onEvent?.({ ...eventFields, event: 'warning', message });
      answer = await handler(request, { engine, signal, warn }).catch((error) => {
        signal.throwIfAborted();
        // A reported failure is final. After a machine fault, such as a full disk, the task may succeed on a retry.
        if (isMachineFault(error)) throw error;
        onEvent?.({ ...eventFields, event: 'refused', reason: getErrorMessage(error) });
        return { failure: describeFailure(error, shareErrors) };
      });
    }
    if ('reply' in answer) this.#unacknowledged.set(assignment.id, answer);
    return async () => {
      signal.throwIfAborted();
      if ('reply' in answer) await beforeReply?.(assignment);
      const { verdict, reason } = await this.transfers.deliver(transport, assignment, answer, signal);
      this.#unacknowledged.delete(assignment.id);
      if ('failure' in answer) return;
      const seconds = (performance.now() - startMs) / 1000;
      if (verdict === 'VERDICT_REFUSED') onEvent?.({ ...eventFields, event: 'refused', reason: toPrintable(reason) });
      else if (!assignment.stage)
        onEvent?.({ ...eventFields, event: verdict === 'VERDICT_ACCEPTED' ? 'accepted' : 'late', seconds });
    };
  }
}
