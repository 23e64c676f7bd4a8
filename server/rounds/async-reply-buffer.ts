import type { ReplyPipeline } from '../../federation/aggregation/reply-pipeline.js';
import type { BufferOptions } from '../../federation/contract.js';
import { resolveCohortRules } from '../../federation/job.js';
import { CoveyError } from '../../shared/errors.js';
import { compareNames } from '../../shared/objects.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { type AcceptedReply, createSpoolingAccumulator } from './accumulators.js';
import type { ReplyConsumer, ReplyOutcome, SentAssignment } from './reply-receiver.js';
import type { DispatchContext } from './round-dependencies.js';
import type { TaskDispatcher, TaskRequest } from './task-dispatcher.js';

export interface BufferedReply extends AcceptedReply {
  /** How many rounds ago it was assigned. */
  readonly staleness: number;
}

/** A reply that is in the spool, and that no round has used yet. */
interface ArrivedReply {
  readonly assignment: SentAssignment;
  readonly keptState: boolean;
  readonly bytes: number;
}

/**
 * The buffer of asynchronous rounds, as in FedBuff: assignments outlive the round that made them, and a round takes the
 * first replies to arrive. None is stored, so after a crash clients are asked afresh.
 */
export class AsyncReplyBuffer {
  /** By client, whether answered or not. */
  readonly #assignments = new Map<string, SentAssignment>();
  /** By client, when the deadline of its assignment passes. */
  readonly #dueAtMs = new Map<string, number>();
  /** By client, in the order of arrival. */
  readonly #arrived = new Map<string, ArrivedReply>();
  /** Why each client was refused since the last round. It is not asked again until the next. */
  readonly #refusals = new Map<string, string>();
  /** The replies that the open round has taken. Their clients must keep the states behind them until it commits. */
  #taken: SentAssignment[] = [];
  #failure: unknown;

  get assignments(): SentAssignment[] {
    return [...this.#assignments.values()];
  }

  getAssignment(client: string): SentAssignment | undefined {
    return this.#assignments.get(client);
  }

  /** The assignments of a client that may yet count, though the rounds that made them may be over. */
  listOpenAssignmentIds(client: string): string[] {
    const taken = this.#taken.filter(({ clientId }) => clientId === client);
    return [...taken, this.#assignments.get(client)].flatMap((assignment) => assignment?.id ?? []);
  }

  onCommit(): void {
    this.#taken = [];
  }

  /** Keeps `clients.perRound` clients at work, and resolves with the first `size` replies, in the order of their clients. */
  async fill(
    dispatcher: TaskDispatcher,
    pipeline: ReplyPipeline,
    request: TaskRequest,
    { size, maxStaleness, random }: BufferOptions & { random: SeededRandom },
  ): Promise<BufferedReply[]> {
    const { context, round } = dispatcher;
    const { roster, receiver, clock, waitStatus, signal, emit } = context;
    const { deadlineMs = Infinity } = request.waitRule;
    const consumer = this.#createConsumer(context, pipeline);
    for (const assignment of this.assignments)
      if (round - assignment.round > maxStaleness) this.#withdraw(context, assignment);

    const overdueAtMs = clock.nowMs() + deadlineMs;
    const describeWait = () => {
      if (clock.nowMs() < overdueAtMs) return undefined;
      const missing = [...new Set([...receiver.pendingClients, ...roster.absent])];
      const next = 'It goes on when they have replied. Any client that is idle, or joins, is asked.';
      return { round, needed: size - this.#arrived.size, missing, next };
    };
    const describeDetails = () => {
      const missing = [...receiver.pendingClients];
      const accepted = this.#arrived.size;
      const task = { name: request.task, asked: accepted + missing.length, accepted, quorum: size };
      const next = `It goes on as soon as ${size} have replied. A client that is late or leaves is replaced, if another is idle.`;
      return { round, needed: size - accepted, missing, next, ...describeWait(), task };
    };
    let hasReportedWait = false;
    while (true) {
      signal.throwIfAborted();
      if (this.#failure) throw this.#failure;
      const members = this.#sampleIdleClients(context, random);
      roster.enrol();
      for (const assignment of dispatcher.createAssignments({ ...request, members }, { summable: false })) {
        this.#assignments.set(assignment.clientId, assignment);
        this.#dueAtMs.set(assignment.clientId, clock.nowMs() + deadlineMs);
        receiver.expect(assignment, consumer);
        roster.getSession(assignment.clientId)?.send({ assignment });
      }
      if (this.#arrived.size >= size) return this.#takeEarliest(dispatcher, size);
      this.#checkCanFill(roster, size);
      const wait = describeWait();
      if (wait && !hasReportedWait) emit({ event: 'waiting', ...wait });
      hasReportedWait = wait !== undefined;
      const untilOverdueMs = overdueAtMs - clock.nowMs();
      const change = roster.waitForChange(signal, untilOverdueMs > 0 ? untilOverdueMs : Infinity);
      await waitStatus.during(change, describeWait, describeDetails);
    }
  }

  /** A client that has gone, or is past its deadline, gives up its place, though its reply still counts if it comes. */
  #sampleIdleClients({ job, roster, clock }: DispatchContext, random: SeededRandom): string[] {
    const working = [...this.#dueAtMs].filter(
      ([client, dueAtMs]) => this.#arrived.has(client) || (roster.getSession(client) && clock.nowMs() < dueAtMs),
    );
    const idle = roster.present.filter((client) => !this.#assignments.has(client) && !this.#refusals.has(client));
    return random.sample(idle, Math.max(0, resolveCohortRules(job).perRound - working.length));
  }

  #takeEarliest({ round, traffic }: TaskDispatcher, size: number): BufferedReply[] {
    this.#refusals.clear();
    const replies: BufferedReply[] = [];
    for (const [client, { assignment, keptState, bytes }] of [...this.#arrived].slice(0, size)) {
      this.#forget(client);
      this.#taken.push(assignment);
      traffic.bytesUp += bytes;
      replies.push({ client, id: assignment.id, keptState, staleness: round - assignment.round });
    }
    return replies.sort((a, b) => compareNames(a.client, b.client));
  }

  /** A revoked site may be replaced, so only the other refusals can end the run. */
  #checkCanFill({ members, evicted }: DispatchContext['roster'], size: number): void {
    const refusals = [...this.#refusals].filter(([client]) => !evicted.has(client));
    const refusedCount = refusals.length;
    if (refusedCount === 0 || members.size - refusedCount >= size) return;
    const [client, reason] = refusals[refusedCount - 1];
    throw new CoveyError(
      'failed',
      `${refusedCount} replies were refused, so a buffer of ${size} cannot be filled. The last was from ${client}: ${reason}`,
    );
  }

  #createConsumer(context: DispatchContext, pipeline: ReplyPipeline): ReplyConsumer {
    return {
      accumulator: createSpoolingAccumulator(pipeline),
      onOutcome: (outcome) => this.#recordOutcome(context, outcome),
      abort: (error) => {
        this.#failure = error;
        context.roster.wake();
      },
    };
  }

  #recordOutcome({ roster, emit }: DispatchContext, { answers, bytes, refusal }: ReplyOutcome): void {
    const [{ assignment, keptState }] = answers;
    const { clientId: client, round, task } = assignment;
    if (refusal === undefined) this.#arrived.set(client, { assignment, keptState, bytes });
    else {
      this.#forget(client);
      this.#refusals.set(client, refusal);
      emit({ event: 'refused', round, task, client, reason: refusal });
    }
    roster.wake();
  }

  #withdraw({ roster, receiver }: DispatchContext, { id, clientId }: SentAssignment): void {
    this.#forget(clientId);
    receiver.withdraw(clientId);
    roster.getSession(clientId)?.send({ withdrawal: { assignmentId: id } });
  }

  #forget(client: string): void {
    this.#assignments.delete(client);
    this.#dueAtMs.delete(client);
    this.#arrived.delete(client);
  }
}
