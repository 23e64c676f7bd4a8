import type { ReplyPipeline } from '../../federation/aggregation/pipeline.js';
import type { BufferOptions } from '../../federation/contract.js';
import { resolveCohortRules } from '../../federation/job.js';
import { maxEncodedBytes } from '../../federation/wire.js';
import { CoveyError } from '../../shared/errors.js';
import { compareNames } from '../../shared/objects.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import type { DispatchContext } from './context.js';
import type { SentAssignment } from './reply-receiver.js';
import type { AcceptedReply, AssignmentRequest, TaskDispatcher } from './task-dispatcher.js';

interface BufferedAssignment {
  readonly assignment: SentAssignment;
  /** Once its reply is in the spool. */
  answer?: { readonly keptState: boolean; readonly bytes: number; readonly order: number };
}

/** How often an overdue round looks at its clock. */
const POLL_MS = 1000;

/** The assignments that outlive the round which made them. None is stored: after a crash, clients are asked afresh. */
export class ReplyBuffer {
  /** By client. */
  readonly #outstanding = new Map<string, BufferedAssignment>();
  /** Why each client was refused since the last round. It is not asked again until the next. */
  readonly #refused = new Map<string, string>();
  #arrivals = 0;
  #failure: unknown;

  get assignments(): SentAssignment[] {
    return [...this.#outstanding.values()].map(({ assignment }) => assignment);
  }

  getAssignment(client: string): SentAssignment | undefined {
    return this.#outstanding.get(client)?.assignment;
  }

  /**
   * Keeps `clients.perRound` clients at work, and resolves with the first replies to have come, in the order of their
   * clients.
   */
  async fill(
    dispatcher: TaskDispatcher,
    pipeline: ReplyPipeline,
    request: Omit<AssignmentRequest, 'members'>,
    { size, maxStaleness, random }: BufferOptions & { random: SeededRandom },
  ): Promise<(AcceptedReply & { staleness: number })[]> {
    const { context, round } = dispatcher;
    const { roster, job, deadlineMs = Infinity, signal, emit } = context;
    const { perRound } = resolveCohortRules(job);
    for (const assignment of this.assignments)
      if (round - assignment.round > maxStaleness) this.#withdraw(context, assignment);

    let overdueAt = performance.now() + deadlineMs;
    for (; ; await roster.waitForChange(signal, POLL_MS)) {
      signal.throwIfAborted();
      if (this.#failure) throw this.#failure;
      // A client that has gone gives up its place, though its reply still counts if it comes.
      const working = [...this.#outstanding].filter(([client, { answer }]) => answer || roster.getSession(client));
      const idle = roster.present.filter((client) => !this.#outstanding.has(client) && !this.#refused.has(client));
      const members = random.sample(idle, Math.max(0, perRound - working.length));
      roster.enrol();
      for (const assignment of dispatcher.assign({ ...request, members }))
        this.#sendAssignment(context, pipeline, assignment);

      const answered = [...this.#outstanding.values()].flatMap(({ assignment, answer }) =>
        answer ? [{ assignment, ...answer }] : [],
      );
      if (answered.length >= size) {
        this.#refused.clear();
        const earliest = answered.sort((a, b) => a.order - b.order).slice(0, size);
        for (const { assignment, bytes } of earliest) {
          this.#outstanding.delete(assignment.clientId);
          dispatcher.traffic.bytesUp += bytes;
        }
        return earliest
          .map(({ assignment: { clientId, id, round: assignedRound }, keptState }) => ({
            client: clientId,
            id,
            keptState,
            staleness: round - assignedRound,
          }))
          .sort((a, b) => compareNames(a.client, b.client));
      }
      const lastRefusal = [...this.#refused].at(-1);
      if (lastRefusal && roster.members.size - this.#refused.size < size)
        throw new CoveyError(
          'failed',
          `${this.#refused.size} replies were refused, so a buffer of ${size} cannot be filled. The last was from ${lastRefusal[0]}: ${lastRefusal[1]}`,
        );
      if (performance.now() < overdueAt) continue;
      overdueAt = Infinity;
      const missing = new Set([...roster.absent, ...context.receiver.pending]);
      emit({ event: 'waiting', round, needed: size - answered.length, missing: [...missing] });
    }
  }

  #sendAssignment(
    { roster, receiver, emit }: DispatchContext,
    pipeline: ReplyPipeline,
    assignment: SentAssignment,
  ): void {
    const { clientId: client, round } = assignment;
    const outstanding: BufferedAssignment = { assignment };
    let bytes = 0;
    this.#outstanding.set(client, outstanding);
    receiver.expect({
      assignment,
      maxBytes: maxEncodedBytes(pipeline.sent),
      keepsReply: true,
      accumulate(reply) {
        pipeline.receive(reply);
        bytes = reply.length;
      },
      abort: (error) => {
        this.#failure = error;
        roster.wake();
      },
      resolve: (outcome) => {
        if ('refusal' in outcome) {
          this.#outstanding.delete(client);
          this.#refused.set(client, outcome.refusal);
          emit({ event: 'refused', round, task: pipeline.task.name, client, reason: outcome.refusal });
        } else outstanding.answer = { ...outcome, bytes, order: this.#arrivals++ };
        roster.wake();
      },
    });
    roster.getSession(client)?.send({ assignment });
  }

  #withdraw({ roster, receiver }: DispatchContext, { id, clientId }: SentAssignment): void {
    this.#outstanding.delete(clientId);
    receiver.withdraw(clientId);
    roster.getSession(clientId)?.send({ withdrawal: { assignmentId: id } });
  }
}
