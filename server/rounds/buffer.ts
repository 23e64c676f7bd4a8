import type { Route } from '../../methods/aggregation/route.js';
import type { BufferOptions } from '../../methods/contract.js';
import { cohortRules } from '../../methods/job.js';
import { CoveyError } from '../../shared/errors.js';
import type { SeededRandom } from '../../shared/random.js';
import { byName } from '../../shared/records.js';
import { maxBytesOf } from '../../shared/wire.js';
import type { Accepted, Asker, Request } from './asker.js';
import type { Channel } from './context.js';
import type { Issued } from './inbox.js';

interface Outstanding {
  readonly assignment: Issued;
  /** Once its reply is in the spool. */
  answer?: { readonly keptState: boolean; readonly bytes: number; readonly order: number };
}

/** How often an overdue round looks at its clock. */
const LOOK_MS = 1000;

/** The assignments that outlive the round which made them. None is stored: after a crash, clients are asked afresh. */
export class ReplyBuffer {
  /** By client. */
  readonly #outstanding = new Map<string, Outstanding>();
  /** Why each client was refused since the last round. It is not asked again until the next. */
  readonly #refused = new Map<string, string>();
  #arrivals = 0;
  #failure: unknown;

  get assignments(): Issued[] {
    return [...this.#outstanding.values()].map(({ assignment }) => assignment);
  }

  assignmentOf(client: string): Issued | undefined {
    return this.#outstanding.get(client)?.assignment;
  }

  /**
   * Keeps `clients.perRound` clients at work, and resolves with the first replies to have come, in the order of their
   * clients.
   */
  async next(
    asker: Asker,
    route: Route,
    request: Omit<Request, 'members'>,
    { size, maxStaleness, random }: BufferOptions & { random: SeededRandom },
  ): Promise<(Accepted & { staleness: number })[]> {
    const { context, round } = asker;
    const { roster, job, deadlineMs = Infinity, signal, emit } = context;
    const { perRound } = cohortRules(job);
    for (const assignment of this.assignments)
      if (round - assignment.round > maxStaleness) this.#withdraw(context, assignment);

    let overdueAt = performance.now() + deadlineMs;
    for (; ; await roster.nextChange(signal, LOOK_MS)) {
      signal.throwIfAborted();
      if (this.#failure) throw this.#failure;
      // A client that has gone gives up its place, though its reply still counts if it comes.
      const working = [...this.#outstanding].filter(([client, { answer }]) => answer || roster.sessionOf(client));
      const idle = roster.present.filter((client) => !this.#outstanding.has(client) && !this.#refused.has(client));
      const members = random.sample(idle, Math.max(0, perRound - working.length));
      roster.enrol();
      for (const assignment of asker.assign({ ...request, members })) this.#await(context, route, assignment);

      const answered = [...this.#outstanding.values()].flatMap(({ assignment, answer }) =>
        answer ? [{ assignment, ...answer }] : [],
      );
      if (answered.length >= size) {
        this.#refused.clear();
        const first = answered.sort((a, b) => a.order - b.order).slice(0, size);
        for (const { assignment, bytes } of first) {
          this.#outstanding.delete(assignment.clientId);
          asker.traffic.bytesUp += bytes;
        }
        return first
          .map(({ assignment: { clientId, id, round: asked }, keptState }) => ({
            client: clientId,
            id,
            keptState,
            staleness: round - asked,
          }))
          .sort((a, b) => byName(a.client, b.client));
      }
      const last = [...this.#refused].at(-1);
      if (last && roster.members.size - this.#refused.size < size)
        throw new CoveyError(
          'failed',
          `${this.#refused.size} replies were refused, so a buffer of ${size} cannot be filled. The last was from ${last[0]}: ${last[1]}`,
        );
      if (performance.now() < overdueAt) continue;
      overdueAt = Infinity;
      const missing = new Set([...roster.absent, ...context.inbox.pending]);
      emit({ event: 'waiting', round, needed: size - answered.length, missing: [...missing] });
    }
  }

  #await({ roster, inbox, emit }: Channel, route: Route, assignment: Issued): void {
    const { clientId: client, round } = assignment;
    const outstanding: Outstanding = { assignment };
    let bytes = 0;
    this.#outstanding.set(client, outstanding);
    inbox.expect({
      assignment,
      maxBytes: maxBytesOf(route.sent),
      keepsReply: true,
      take(reply) {
        route.receive(reply);
        bytes = reply.length;
      },
      abort: (error) => {
        this.#failure = error;
        roster.wake();
      },
      settle: (outcome) => {
        if ('refusal' in outcome) {
          this.#outstanding.delete(client);
          this.#refused.set(client, outcome.refusal);
          emit({ event: 'refused', round, task: route.task.name, client, reason: outcome.refusal });
        } else outstanding.answer = { ...outcome, bytes, order: this.#arrivals++ };
        roster.wake();
      },
    });
    roster.sessionOf(client)?.send({ assignment });
  }

  #withdraw({ roster, inbox }: Channel, { id, clientId }: Issued): void {
    this.#outstanding.delete(clientId);
    inbox.withdraw(clientId);
    roster.sessionOf(clientId)?.send({ withdrawal: { assignmentId: id } });
  }
}
