import { Transfers } from '../client/transfers.js';
import type { Instance } from '../methods/instance.js';
import type * as wire from '../protos/messages.js';
import type { ServerEvent } from '../server/events.js';
import { Rejection } from '../server/rejection.js';
import { Roster, type Session } from '../server/roster.js';
import { Inbox } from '../server/rounds/inbox.js';
import type { Spool } from '../server/rounds/spool.js';
import { messageOf } from '../shared/errors.js';
import { maxBytesOf } from '../shared/wire.js';
import { DownloadCache } from './cache.js';
import { PartialSums, type Summand, turnOf } from './sums.js';
import type { Uplink } from './uplink.js';

export interface PostOptions {
  readonly uplink: Uplink;
  readonly spool: Spool;
  readonly holdMs: number;
  /** The digests of the job's assets. */
  readonly assets: readonly string[];
  /** The job's method for a schema, if this relay has it. Without it, every reply goes up as it is. */
  instanceFor(schemaJson: string): Instance | undefined;
  emit(event: ServerEvent | { event: 'summed'; round: number; task: string; replies: number }): void;
}

/** All that a relay holds for as long as one link lasts: who is here, what each has been asked, and what has been added up. */
export class Post {
  readonly roster: Roster;
  /** Takes the replies that are added up here. All others go straight up. */
  readonly inbox: Inbox;
  readonly cache: DownloadCache;
  /** Whether a client has been told that the run is over. */
  sawEnd = false;
  readonly #transfers = new Transfers();
  readonly #sums: PartialSums;
  readonly #sessions = new Map<string, Session>();
  /** The digest of the latest request to each client that is here. */
  readonly #asked = new Map<string, string | undefined>();
  /** By digest, the last round of each request. */
  readonly #requests = new Map<string, number>();
  /** By turn, how many replies the inbox still waits for. */
  readonly #due = new Map<string, number>();
  /** The assignments whose replies have been added up, and have had no verdict from the server. */
  readonly #added = new Set<string>();
  /** The digests of what any client may have: the job's assets, and its final model. */
  readonly #open: Set<string>;
  #instance: Instance | undefined;
  #settled = 0;

  constructor(readonly options: PostOptions) {
    this.#open = new Set(options.assets);
    this.roster = new Roster([], options.emit);
    this.inbox = new Inbox(options.spool);
    this.cache = new DownloadCache(options.spool, options.uplink.transport, this.#transfers);
    this.#sums = new PartialSums(options.holdMs, (summands, bytes) => void this.#sendUp(summands, bytes));
  }

  join(request: wire.JoinRequest, session: Session): () => void {
    const { uplink } = this.options;
    const own: Session = {
      ...session,
      close: () => {
        if (this.#sessions.delete(session.id)) uplink.change(session.id);
        for (const client of session.clients) {
          this.#stopWaiting(client);
          this.#asked.delete(client);
        }
        session.close();
      },
    };
    this.roster.attach(own);
    this.#sessions.set(session.id, own);
    uplink.change(session.id, request);
    return () => this.roster.detach(own);
  }

  bar(client: string): void {
    const session = this.roster.sessionOf(client);
    if (session) this.roster.detach(session);
  }

  dismiss(): void {
    for (const session of this.roster.sessions) this.roster.detach(session);
    this.#sums.clear();
  }

  /** Whether this owner's clients may have a payload. */
  allows(digest: string, owner: string): boolean {
    return this.#open.has(digest) || this.roster.clientsOf(owner).some((client) => this.#asked.get(client) === digest);
  }

  /** Whether the reply to this assignment stays here. */
  addsUp({ clientId, assignmentId }: { clientId: string; assignmentId: string }): boolean {
    return this.inbox.assignmentOf(clientId)?.id === assignmentId || this.#added.has(assignmentId);
  }

  /** Passes one of the server's events down. */
  receive({ session: id, event, ended, refusal }: wire.RelayResponse): void {
    const session = this.#sessions.get(id);
    if (!session) return;
    if (ended) {
      this.#sessions.delete(id);
      if (refusal) session.refuse?.(new Rejection(refusal.code as Rejection['code'], refusal.message));
      this.roster.detach(session);
    }
    if (!event) return;
    const { welcome, dataSchema, assignment, withdrawal, settlement, end } = event;
    if (dataSchema) this.#instance ??= this.options.instanceFor(dataSchema.json);
    if (assignment) this.#note(assignment);
    for (const client of withdrawal ? session.clients : [])
      if (this.inbox.assignmentOf(client)?.id === withdrawal?.assignmentId) this.#stopWaiting(client);
    if (settlement) this.#settle(settlement);
    if (end?.model) this.#open.add(end.model.digest);
    this.sawEnd ||= Boolean(end);
    session.send(welcome ? { welcome: { ...welcome, sessionId: id } } : event);
  }

  #note(assignment: wire.Assignment): void {
    const { id, clientId, request, summable } = assignment;
    const instance = this.#instance;
    const turn = turnOf(assignment);
    this.#asked.set(clientId, request?.digest);
    if (request) this.#requests.set(request.digest, Math.max(assignment.round, this.#settled));
    this.#stopWaiting(clientId);
    const route = instance?.routes.get(assignment.task);
    if (!summable || !instance || !route || this.#added.has(id)) return;

    this.#due.set(turn, (this.#due.get(turn) ?? 0) + 1);
    const summand = { assignment, keptState: false };
    this.inbox.expect({
      assignment,
      maxBytes: maxBytesOf(route.sent),
      keepsReply: false,
      take: (bytes) => this.#sums.add(instance, summand, bytes),
      settle: (outcome) => {
        if ('refusal' in outcome) void this.#deliver([summand], { failure: outcome.refusal });
        else {
          summand.keptState = outcome.keptState;
          this.#added.add(id);
        }
        this.#oneFewer(turn);
      },
      abort: (error) => this.options.uplink.transport.close(messageOf(error)),
    });
  }

  #stopWaiting(client: string): void {
    const assignment = this.inbox.assignmentOf(client);
    this.inbox.withdraw(client);
    if (assignment) this.#oneFewer(turnOf(assignment as wire.Assignment));
  }

  #oneFewer(turn: string): void {
    const left = (this.#due.get(turn) ?? 1) - 1;
    this.#due.set(turn, left);
    if (left > 0) return;
    this.#due.delete(turn);
    this.#sums.flush(turn);
  }

  async #sendUp(summands: readonly Summand[], reply: Uint8Array): Promise<void> {
    const [{ assignment, keptState }] = summands;
    const all = summands.map(({ assignment: { clientId, id }, keptState }) => ({
      clientId,
      assignmentId: id,
      keptState,
    }));
    this.options.emit({ event: 'summed', round: assignment.round, task: assignment.task, replies: all.length });
    const verdict = await this.#deliver(summands, { reply, keptState, ...(all.length > 1 && { summands: all }) });
    for (const { assignmentId } of all) this.#added.delete(assignmentId);
    // The sum counts whole or not at all. A client that joins again is asked again, if its reply is still wanted.
    if (verdict === 'VERDICT_LATE' && all.length > 1) for (const { clientId } of all) this.bar(clientId);
  }

  async #deliver([{ assignment }]: readonly Summand[], answer: Parameters<Transfers['deliver']>[2]) {
    const { transport } = this.options.uplink;
    try {
      return (await this.#transfers.deliver(transport, assignment, answer, new AbortController().signal)).verdict;
    } catch (error) {
      transport.close(messageOf(error));
    }
  }

  /** Forgets the payloads of earlier rounds. The latest round's stay, since the next may ask with the same. */
  #settle({ round }: wire.Settlement): void {
    if (round <= this.#settled) return;
    this.#settled = round;
    this.inbox.timeline.close();
    for (const [digest, asked] of this.#requests) {
      if (asked >= round) continue;
      this.#requests.delete(digest);
      this.cache.forget(digest);
    }
  }
}
