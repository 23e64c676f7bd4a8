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

/** How often a waiting round checks its deadline. */
const POLL_MS = 1000;

/**
 * The buffer of asynchronous rounds, as in FedBuff: assignments outlive the round that made them, and a round takes the
 * first replies to arrive. None is stored, so after a crash clients are asked afresh.
 */
export class AsyncReplyBuffer {
  /** By client, whether answered or not. */
  readonly #assignments = new Map<string, SentAssignment>();
  /** By client, in the order of arrival. */
  readonly #arrived = new Map<string, ArrivedReply>();
  /** Why each client was refused since the last round. It is not asked again until the next. */
  readonly #refusals = new Map<string, string>();
  #failure: unknown;

  get assignments(): SentAssignment[] {
    return [...this.#assignments.values()];
  }

  getAssignment(client: string): SentAssignment | undefined {
    return this.#assignments.get(client);
  }

  /** Keeps `clients.perRound` clients at work, and resolves with the first `size` replies, in the order of their clients. */
  async fill(
    dispatcher: TaskDispatcher,
    pipeline: ReplyPipeline,
    request: TaskRequest,
    { size, maxStaleness, random }: BufferOptions & { random: SeededRandom },
  ): Promise<BufferedReply[]> {
    const { context, round } = dispatcher;
    const { roster, receiver, clock, deadlineMs = Infinity, signal, emit } = context;
    const consumer = this.#createConsumer(context, pipeline);
    for (const assignment of this.assignments)
      if (round - assignment.round > maxStaleness) this.#withdraw(context, assignment);

    let overdueAtMs = clock.nowMs() + deadlineMs;
    while (true) {
      signal.throwIfAborted();
      if (this.#failure) throw this.#failure;
      const members = this.#sampleIdleClients(context, random);
      roster.enrol();
      for (const assignment of dispatcher.createAssignments({ ...request, members }, { summable: false })) {
        this.#assignments.set(assignment.clientId, assignment);
        receiver.expect(assignment, consumer);
        roster.getSession(assignment.clientId)?.send({ assignment });
      }
      if (this.#arrived.size >= size) return this.#takeEarliest(dispatcher, size);
      this.#checkCanFill(roster.members.size, size);
      if (clock.nowMs() >= overdueAtMs) {
        overdueAtMs = Infinity;
        const missing = new Set([...roster.absent, ...receiver.pendingClients]);
        emit({ event: 'waiting', round, needed: size - this.#arrived.size, missing: [...missing] });
      }
      await roster.waitForChange(signal, POLL_MS);
    }
  }

  /** A client that has gone gives up its place, though its reply still counts if it comes. */
  #sampleIdleClients({ job, roster }: DispatchContext, random: SeededRandom): string[] {
    const working = [...this.#assignments.keys()].filter(
      (client) => this.#arrived.has(client) || roster.getSession(client),
    );
    const idle = roster.present.filter((client) => !this.#assignments.has(client) && !this.#refusals.has(client));
    return random.sample(idle, Math.max(0, resolveCohortRules(job).perRound - working.length));
  }

  #takeEarliest({ round, traffic }: TaskDispatcher, size: number): BufferedReply[] {
    this.#refusals.clear();
    const replies: BufferedReply[] = [];
    for (const [client, { assignment, keptState, bytes }] of [...this.#arrived].slice(0, size)) {
      this.#forget(client);
      traffic.bytesUp += bytes;
      replies.push({ client, id: assignment.id, keptState, staleness: round - assignment.round });
    }
    return replies.sort((a, b) => compareNames(a.client, b.client));
  }

  #checkCanFill(population: number, size: number): void {
    const refusedCount = this.#refusals.size;
    if (refusedCount === 0 || population - refusedCount >= size) return;
    const [client, reason] = [...this.#refusals][refusedCount - 1];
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
    this.#arrived.delete(client);
  }
}
