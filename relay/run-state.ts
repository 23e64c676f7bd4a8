import { PayloadTransfers } from '../client/transport/transfers.js';
import { maxEncodedBytes } from '../federation/wire.js';
import type { MethodInstance } from '../jobs/instance.js';
import type * as wire from '../protos/messages.js';
import { systemClock } from '../server/clock.js';
import type { ServerEvent } from '../server/events.js';
import type { PayloadSpool } from '../server/rounds/payload-spool.js';
import { ReplyReceiver } from '../server/rounds/reply-receiver.js';
import { ClientReports } from '../server/run/client-reports.js';
import { ClientRoster, type ClientSession } from '../server/run/client-roster.js';
import { StatusError } from '../server/transport/status-error.js';
import { getErrorMessage } from '../shared/errors.js';
import { DownloadCache } from './download-cache.js';
import { getTurnKey, PartialSums, type Summand } from './partial-sums.js';
import type { Uplink } from './uplink.js';

export interface RelayRunStateOptions {
  readonly uplink: Uplink;
  readonly spool: PayloadSpool;
  readonly holdMs: number;
  /** The digests of the job's assets. */
  readonly assets: readonly string[];
  /** The job's method for a schema, if this relay has it. Without it, every reply is forwarded as it is. */
  createInstance(schemaJson: string): MethodInstance | undefined;
  emit(event: ServerEvent | { event: 'summed'; round: number; task: string; replies: number }): void;
}

/** All that a relay holds for as long as one link lasts: who is here, what each has been asked, and what has been added up. */
export class RelayRunState {
  readonly roster: ClientRoster;
  /** Takes the replies that are added up here. All others are forwarded as they are. */
  readonly receiver: ReplyReceiver;
  /** The server cannot check the weights in a sum, so the relay does. */
  readonly reports: ClientReports;
  readonly cache: DownloadCache;
  /** Whether a client has been told that the run is over. */
  sawEnd = false;
  readonly #transfers = new PayloadTransfers();
  readonly #sums: PartialSums;
  readonly #sessions = new Map<string, ClientSession>();
  /** The digests of the latest request to each client that is here. */
  readonly #requestDigests = new Map<string, readonly string[]>();
  /** By digest, the last round of each request. */
  readonly #requestRounds = new Map<string, number>();
  /** By turn, how many replies the receiver still waits for. */
  readonly #pendingCounts = new Map<string, number>();
  /** The assignments whose replies have been added up, and have had no verdict from the server. */
  readonly #summedAssignments = new Set<string>();
  /** The digests of what any client may have: the job's assets, and its final model. */
  readonly #publicDigests: Set<string>;
  #instance: MethodInstance | undefined;
  #settledRound = 0;

  constructor(readonly options: RelayRunStateOptions) {
    this.#publicDigests = new Set(options.assets);
    this.roster = new ClientRoster([], systemClock, options.emit);
    const warn = (message: string) => options.emit({ event: 'warning', round: this.#settledRound + 1, message });
    this.reports = new ClientReports(this.roster, warn);
    this.receiver = new ReplyReceiver(options.spool);
    this.cache = new DownloadCache(options.spool, options.uplink.transport, this.#transfers);
    this.#sums = new PartialSums(options.holdMs, (summands, bytes) => void this.#sendUpstream(summands, bytes));
  }

  join(request: wire.JoinRequest, session: ClientSession): () => void {
    const { uplink } = this.options;
    const relayedSession: ClientSession = {
      ...session,
      close: () => {
        if (this.#sessions.delete(session.id)) uplink.queueSessionChange(session.id);
        for (const client of session.clients) {
          this.#stopWaiting(client);
          this.#requestDigests.delete(client);
        }
        session.close();
      },
    };
    this.roster.attach(relayedSession);
    this.reports.recordJoin(session.clients[0], request);
    this.#sessions.set(session.id, relayedSession);
    uplink.queueSessionChange(session.id, request);
    return () => this.roster.detach(relayedSession);
  }

  evict(client: string): void {
    const session = this.roster.getSession(client);
    if (session) this.roster.detach(session);
  }

  closeSessions(): void {
    for (const session of this.roster.sessions) this.roster.detach(session);
    this.#sums.clear();
  }

  /** Whether this owner's clients may have a payload. */
  mayDownload(digest: string, owner: string): boolean {
    return (
      this.#publicDigests.has(digest) ||
      this.roster.getClients(owner).some((client) => this.#requestDigests.get(client)?.includes(digest))
    );
  }

  /** Whether the reply to this assignment is added up here, and not forwarded. */
  sumsLocally({ clientId, assignmentId }: { clientId: string; assignmentId: string }): boolean {
    return this.receiver.getAssignment(clientId)?.id === assignmentId || this.#summedAssignments.has(assignmentId);
  }

  /** Passes one of the server's events on to its client. */
  receive({ session: id, event, ended, refusal }: wire.RelayResponse): void {
    const session = this.#sessions.get(id);
    if (!session) return;
    if (ended) {
      this.#sessions.delete(id);
      if (refusal) session.refuse?.(new StatusError(refusal.code as StatusError['code'], refusal.message));
      this.roster.detach(session);
    }
    if (!event) return;
    const { welcome, dataSchema, assignment, withdrawal, settlement, end } = event;
    if (dataSchema) this.#instance ??= this.options.createInstance(dataSchema.json);
    if (assignment) this.#trackAssignment(assignment);
    if (withdrawal) {
      for (const client of session.clients)
        if (this.receiver.getAssignment(client)?.id === withdrawal.assignmentId) this.#stopWaiting(client);
    }
    if (settlement) this.#handleSettlement(settlement);
    if (end?.model) this.#publicDigests.add(end.model.digest);
    this.sawEnd ||= Boolean(end);
    session.send(welcome ? { welcome: { ...welcome, sessionId: id } } : event);
  }

  #trackAssignment(assignment: wire.Assignment): void {
    const { id, clientId, request, frozen, summable } = assignment;
    const instance = this.#instance;
    const turnKey = getTurnKey(assignment);
    const digests = [request, frozen].flatMap((payload) => payload?.digest ?? []);
    this.#requestDigests.set(clientId, digests);
    for (const digest of digests) this.#requestRounds.set(digest, Math.max(assignment.round, this.#settledRound));
    this.#stopWaiting(clientId);
    const pipeline = instance?.pipelines.get(assignment.task);
    if (!summable || !instance || !pipeline || this.#summedAssignments.has(id)) return;

    this.#pendingCounts.set(turnKey, (this.#pendingCounts.get(turnKey) ?? 0) + 1);
    const summand = { assignment, keptState: false };
    this.receiver.expect(assignment, {
      accumulator: {
        maxReplyBytes: maxEncodedBytes(pipeline.sent),
        keeps: 'views',
        add: (bytes) => this.#sums.add(instance, summand, bytes, this.reports),
      },
      onOutcome: ({ answers: [{ keptState }], refusal }) => {
        if (refusal === undefined) {
          summand.keptState = keptState;
          this.#summedAssignments.add(id);
        } else void this.#deliver([summand], { failure: refusal });
        this.#decrementPending(turnKey);
      },
      abort: (error) => this.options.uplink.transport.close(getErrorMessage(error)),
    });
  }

  #stopWaiting(client: string): void {
    const assignment = this.receiver.getAssignment(client);
    this.receiver.withdraw(client);
    if (assignment) this.#decrementPending(getTurnKey(assignment as wire.Assignment));
  }

  #decrementPending(turnKey: string): void {
    const remaining = (this.#pendingCounts.get(turnKey) ?? 1) - 1;
    this.#pendingCounts.set(turnKey, remaining);
    if (remaining > 0) return;
    this.#pendingCounts.delete(turnKey);
    this.#sums.flush(turnKey);
  }

  async #sendUpstream(summands: readonly Summand[], reply: Uint8Array): Promise<void> {
    const [{ assignment, keptState }] = summands;
    const summandRefs = summands.map(({ assignment: { clientId, id }, keptState }) => ({
      clientId,
      assignmentId: id,
      keptState,
    }));
    this.options.emit({ event: 'summed', round: assignment.round, task: assignment.task, replies: summandRefs.length });
    const verdict = await this.#deliver(summands, {
      reply,
      keptState,
      ...(summandRefs.length > 1 && { summands: summandRefs }),
    });
    for (const { assignmentId } of summandRefs) this.#summedAssignments.delete(assignmentId);
    // The sum counts whole or not at all. A client that joins again is asked again, if its reply is still wanted.
    if (verdict === 'VERDICT_LATE' && summandRefs.length > 1)
      for (const { clientId } of summandRefs) this.evict(clientId);
  }

  async #deliver([{ assignment }]: readonly Summand[], answer: Parameters<PayloadTransfers['deliver']>[2]) {
    const { transport } = this.options.uplink;
    try {
      return (await this.#transfers.deliver(transport, assignment, answer, new AbortController().signal)).verdict;
    } catch (error) {
      transport.close(getErrorMessage(error));
    }
  }

  /** Forgets the payloads of earlier rounds. The latest round's stay, since the next round may send the same request. */
  #handleSettlement({ round }: wire.Settlement): void {
    if (round <= this.#settledRound) return;
    this.#settledRound = round;
    for (const [digest, lastRound] of this.#requestRounds) {
      if (lastRound >= round) continue;
      this.#requestRounds.delete(digest);
      this.cache.evict(digest);
    }
  }
}
