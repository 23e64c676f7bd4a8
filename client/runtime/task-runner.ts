import { parseAssignmentRound } from '../../federation/wire.js';
import type { MethodInstance } from '../../jobs/instance.js';
import type { Engine, StepProgress } from '../../kernels/engine.js';
import type { Assignment, Payload, Sent, Settlement, TaskProgress } from '../../protos/messages.js';
import { Mutex } from '../../shared/async/mutex.js';
import { throttle } from '../../shared/async/throttle.js';
import { CoveyError, getErrorMessage, isEngineLost, isMachineFault } from '../../shared/errors.js';
import { toPrintable } from '../../shared/printable.js';
import { PayloadTransfers, type TaskAnswer } from '../transport/transfers.js';
import { NotFoundError, type Transport } from '../transport/transport.js';
import type { Participant, TaskContext } from './participant.js';

export type TaskEvent = { client: string; round: number; task: string } & (
  | { event: 'started' }
  | ({ event: 'progress' } & StepProgress)
  | { event: 'accepted' | 'late'; seconds: number }
  | { event: 'refused'; reason: string }
  | { event: 'warning'; message: string }
);

export interface TaskRunnerOptions {
  readonly engine: Engine;
  /** Sends a handler's error message to the server. By default it is not sent, since it may quote data. */
  readonly shareErrors?: boolean;
  /** How many clients may compute together. By default one. */
  readonly clientsAtOnce?: number;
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

interface PendingTask {
  readonly connection: Connection;
  readonly participant: Participant;
  readonly assignment: Assignment;
  readonly handler: AssignmentHandler;
  readonly cancel: AbortController;
  disclosedProgress?: StepProgress;
}

/** A task that ends sooner reports no progress at all. */
const PROGRESS_INTERVAL_MS = 2000;
/** A task that loses the engine this often is probably the cause, and is given up. */
const MAX_ENGINE_LOSSES = 3;

/** The engine opens a new back end for the next scope, so a task that lost the old one only has to start over. */
async function retryIfEngineLost<T>(work: () => Promise<T>, warn: TaskContext['warn']): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work();
    } catch (error) {
      if (!isEngineLost(error) || attempt === MAX_ENGINE_LOSSES) throw error;
      warn(`${getErrorMessage(error)} The engine is started again.`);
    }
  }
}

/** What the server is told about a handler's error. A payload error is safe to share: it names only fields and tensors. */
function describeFailure(error: unknown, shareErrors = false): string {
  const safeToShare = error instanceof CoveyError && error.code === 'payload';
  return shareErrors || safeToShare
    ? getErrorMessage(error)
    : 'the task failed on the client, whose own output says why';
}

/**
 * Runs the assignments of all the clients of a process, a group at a time. It outlives connections: training continues when
 * one is lost, so the reply is ready when the server repeats the assignment on the next.
 */
export class TaskRunner {
  readonly transfers = new PayloadTransfers();
  /** Frozen tensors have a cache of their own, which each round's requests cannot push them out of. */
  readonly #frozenTransfers = new PayloadTransfers();
  readonly #mutex = new Mutex();
  /** Clients of a group may need the same download, which must be made only once. */
  readonly #downloading = new Mutex();
  readonly #pending = new Set<PendingTask>();
  /** The last group in the queue, as long as it has not started and nothing stands behind it. */
  #openGroup: PendingTask[] | undefined;
  /** The uploads in progress, which overlap with the next group's computation. */
  #delivery: { senders: readonly Participant[]; done?: Promise<unknown> } = { senders: [] };
  /** Replies that the server has not yet accepted or refused, by assignment id. */
  readonly #unacknowledged = new Map<string, TaskAnswer>();

  constructor(private readonly options: TaskRunnerOptions) {}

  enqueue(connection: Connection, participant: Participant, assignment: Assignment, handler: AssignmentHandler): void {
    const task = { connection, participant, assignment, handler, cancel: new AbortController() };
    this.#pending.add(task);
    const { clientsAtOnce = 1 } = this.options;
    const open = this.#openGroup;
    if (open && open.length < clientsAtOnce && open.every((other) => other.participant !== participant)) {
      open.push(task);
      return;
    }
    const group = [task];
    this.#openGroup = group;
    void this.#mutex.runExclusive(() => this.#runGroup(group));
  }

  /** What the server may know of the tasks that are in training. */
  listProgress(): Sent<TaskProgress>[] {
    return [...this.#pending].flatMap(({ assignment: { id, clientId }, disclosedProgress }) =>
      disclosedProgress ? { ...disclosedProgress, clientId, assignmentId: id } : [],
    );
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
    this.#openGroup = undefined;
    this.#mutex.runExclusive(pruneCommitted).catch(connection.drop);
  }

  /** Cancels all work, and waits until it has stopped. */
  async cancelAll(): Promise<void> {
    this.cancel(() => true);
    await this.#mutex.idle();
    await this.#delivery.done;
  }

  /** Computes the answers of a group together, and then starts to upload them. */
  async #runGroup(group: readonly PendingTask[]): Promise<void> {
    if (this.#openGroup === group) this.#openGroup = undefined;
    const senders = group.map(({ participant }) => participant);
    if (senders.some((sender) => this.#delivery.senders.includes(sender))) await this.#delivery.done;
    const uploads = (await Promise.all(group.map((task) => this.#runTask(task)))).filter((upload) => !!upload);
    if (uploads.length === 0) return;
    await this.#delivery.done;
    this.#delivery = { senders, done: Promise.all(uploads.map((upload) => upload())) };
  }

  /** Returns the function that uploads the task's answer, if it has one. Neither rejects: an error ends the connection. */
  async #runTask(task: PendingTask): Promise<(() => Promise<void>) | undefined> {
    const { connection } = task;
    const { signal } = task.cancel;
    const fail = (error: unknown) => {
      if (!signal.aborted && !(error instanceof NotFoundError)) connection.drop(error);
    };
    const end = () => void this.#pending.delete(task);
    if (connection.isLost() || signal.aborted) return end();
    const deliver = await this.#findAnswer(task).catch(fail);
    return deliver ? () => deliver().catch(fail).finally(end) : end();
  }

  /** Computes an assignment's answer, or finds the saved one. Returns the function that uploads it. */
  async #findAnswer(task: PendingTask) {
    const { participant, assignment } = task;
    const { transport, beforeReply } = task.connection;
    const { signal } = task.cancel;
    const { engine, shareErrors, onEvent } = this.options;
    const eventFields = { client: participant.id, round: assignment.round, task: toPrintable(assignment.task) };
    const startMs = performance.now();
    let answer: TaskAnswer | undefined =
      this.#unacknowledged.get(assignment.id) ?? (await participant.roundStore.readAnswer(assignment.id));
    if (!answer) {
      if (!assignment.stage) onEvent?.({ ...eventFields, event: 'started' });
      const { request, frozenTensors } = await this.#downloading.runExclusive(async () => ({
        request: await this.transfers.fetch(transport, assignment.request as Payload, signal),
        frozenTensors: assignment.frozen
          ? await this.#frozenTransfers.fetch(transport, assignment.frozen, signal)
          : undefined,
      }));
      const warn = (message: string) => onEvent?.({ ...eventFields, event: 'warning', message });
      const onProgress = throttle(PROGRESS_INTERVAL_MS, (progress: StepProgress, disclosed?: StepProgress) => {
        task.disclosedProgress = disclosed;
        onEvent?.({ ...eventFields, ...progress, event: 'progress' });
      });
      const context = { engine, signal, frozenTensors, warn, onProgress };
      answer = await retryIfEngineLost(() => task.handler(request, context), warn).catch((error) => {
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
