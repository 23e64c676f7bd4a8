import { basename, resolve } from 'node:path';
import type { Rows } from '../../datasets/rows.js';
import type { DataSchema } from '../../datasets/schema.js';
import { type ClientStatistics, computeStatistics } from '../../datasets/statistics.js';
import type { Domain } from '../../federation/contract.js';
import { type CohortRules, omitPaths, resolveCohortRules } from '../../federation/job.js';
import type { Engine } from '../../kernels/engine.js';
import type { End, JoinResponse, Sent } from '../../protos/messages.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { siteOwnerId } from '../access/authenticator.js';
import type { ServerEvent } from '../events.js';
import type { DispatchContext } from '../rounds/context.js';
import { ReplyBuffer } from '../rounds/reply-buffer.js';
import { ReplyReceiver } from '../rounds/reply-receiver.js';
import { Spool } from '../rounds/spool.js';
import { RelayLinks } from '../rpc/relay-links.js';
import type { RunFolder } from '../storage/run-folder.js';
import type { OpenRound, RoundCheckpoint, RunMember, RunRecord } from '../storage/storage.js';
import type { RunInputs } from './inputs.js';
import { type ClientSession, Roster } from './roster.js';

export interface RunOptions extends RunInputs {
  readonly record: RunRecord;
  /** The folder's path. */
  readonly out: string;
  readonly folder: RunFolder;
  readonly checkpoint?: RoundCheckpoint;
  readonly openRound?: OpenRound;
  readonly members: readonly RunMember[];
  readonly engine: Engine;
  /** A simulation knows its clients beforehand. */
  readonly population?: { readonly clients: ReadonlySet<string> };
  readonly heartbeatMs: number;
  readonly maxSpoolBytes?: number;
  readonly signal: AbortSignal;
  emit(event: ServerEvent): void;
}

/** A deployed round does not wait for ever. A simulated one does, so that a slow machine cannot change its result. */
const DEFAULT_DEADLINE_SECONDS = 600;
/** How many heartbeats a starting server gives its clients to come back. */
const GRACE_HEARTBEATS = 2;
const MAX_MISSING_TO_REPORT = 20;

/** Where a run stands, and what its clients are told of that. */
export class Run {
  readonly roster: Roster;
  readonly spool: Spool;
  readonly receiver: ReplyReceiver;
  readonly links: RelayLinks;
  schema: Domain['schema'] | undefined;
  /** Of the server's own data, while there is no schema to hold sites to. */
  readonly testDescription: ClientStatistics | undefined;
  #checkpoint: RoundCheckpoint | undefined;
  #end: Sent<End> | undefined;
  /** Clients that have been sent the end. */
  readonly #notifiedClients = new Set<string>();
  readonly buffer = new ReplyBuffer();
  readonly #rules: CohortRules;
  readonly #startedAt = performance.now();
  /** When a client was first here. Those of a frozen server take a while to give it up, and then all come at about once. */
  #firstJoinAt: number | undefined;

  constructor(readonly options: RunOptions) {
    this.roster = new Roster(options.members, options.emit);
    this.spool = new Spool(options.folder.spoolPath, options.maxSpoolBytes);
    this.receiver = new ReplyReceiver(this.spool);
    this.links = new RelayLinks(this.roster, options.heartbeatMs);
    this.#rules = resolveCohortRules(options.checked.job);
    this.#checkpoint = options.checkpoint;
    this.schema = (options.checkpoint ?? options.openRound)?.schema ?? options.schema;
    this.testDescription =
      options.test && !this.schema
        ? computeStatistics({ train: options.test as Rows }, options.checked.job.data)
        : undefined;
  }

  get name(): string {
    return basename(resolve(this.options.out));
  }

  /** The last committed round. */
  get last(): RoundCheckpoint | undefined {
    return this.#checkpoint;
  }

  /** Once the run is over. */
  get end(): Sent<End> | undefined {
    return this.#end;
  }

  /** Tells a new session all that still holds. */
  sendSnapshot(session: ClientSession): void {
    this.#firstJoinAt ??= performance.now();
    session.send({ welcome: { sessionId: session.id, heartbeatMs: this.options.heartbeatMs } });
    if (this.schema) session.send({ dataSchema: { json: JSON.stringify(this.schema) } });
    session.send(this.#buildSettlement(session.clients));
    for (const client of session.clients) {
      const assignment = this.receiver.getAssignment(client);
      if (assignment) session.send({ assignment });
    }
    if (this.#end) this.#sendEnd(session);
  }

  /** Has the run go on without a site, or without all of a relay's clients, now and in every round, unless they join again. */
  evict(site: string, reason: string): void {
    const owner = siteOwnerId(site);
    const clients = new Set([site, ...this.roster.getClients(owner)]);
    this.links.close(owner);
    for (const client of clients) {
      const session = this.roster.getSession(client);
      if (session) this.roster.detach(session);
      this.roster.evicted.set(client, reason);
      this.receiver.dismiss(client, reason);
    }
  }

  /** Whether a payload is for every client, or in an assignment that one of this owner's has yet to answer. */
  mayDownload(digest: string, owner: string): boolean {
    if (digest === this.#end?.model?.digest) return true;
    const isRequestedBy = (client: string) => this.receiver.getAssignment(client)?.request?.digest === digest;
    return this.roster.getClients(owner).some(isRequestedBy);
  }

  /** Makes a round final, tells those who were in it, and drops its payloads. */
  async commit(
    checkpoint: RoundCheckpoint,
    stateIds: ReadonlyMap<string, string>,
    involved: readonly string[],
  ): Promise<void> {
    await this.roster.commit(stateIds, (changed) => this.options.folder.store.commit(checkpoint, changed));
    this.#checkpoint = checkpoint;
    for (const [session, clients] of this.roster.groupBySession(new Set(involved)))
      session.send(this.#buildSettlement(clients));
    this.spool.keepOnly(new Set(this.buffer.assignments.flatMap(({ id, request }) => [id, request?.digest])));
  }

  /** Tells every client, now and when it next joins, that the run is over. */
  announceEnd(end: Sent<End>): void {
    this.#end = end;
    for (const session of this.roster.sessions) this.#sendEnd(session);
  }

  /** Resolves when the clients have fetched what they want and gone. Absent ones get a short while to turn up. */
  async drainClients(signal: AbortSignal): Promise<void> {
    const { heartbeatMs, population } = this.options;
    const waitsForAbsent = !population && !this.#end?.failure;
    const since = performance.now();
    const shouldWait = () => {
      const waitedMs = performance.now() - since;
      if (this.roster.presentCount > 0) return waitedMs < DEFAULT_DEADLINE_SECONDS * 1000;
      return (
        waitsForAbsent &&
        waitedMs < GRACE_HEARTBEATS * heartbeatMs &&
        this.roster.absent.some((client) => !this.#notifiedClients.has(client))
      );
    };
    while (!signal.aborted && shouldWait()) await this.roster.waitForChange(signal, heartbeatMs);
  }

  /** Round 1, and every simulated round, waits for all the job's clients. Any other waits for a quorum. */
  async waitForClients(round: number): Promise<void> {
    const { population, heartbeatMs, signal, emit } = this.options;
    const { count, quorum } = this.#rules;
    const isWithinGrace = (since = performance.now()) => performance.now() - since < GRACE_HEARTBEATS * heartbeatMs;
    const isFirst = round === (this.options.checkpoint?.round ?? 0) + 1;
    for (let [lastNeeded, lastReportedAt] = [0, -Infinity]; ; await this.roster.waitForChange(signal, heartbeatMs)) {
      signal.throwIfAborted();
      const needsAllClients = population || round === 1 || (isFirst && isWithinGrace(this.#firstJoinAt));
      const needed = (needsAllClients ? count : quorum) - this.roster.presentCount;
      if (needed <= 0) return;
      // A simulation's workers are on their way, which is no news. Nor is each one of a crowd.
      const isThrottled = needed > MAX_MISSING_TO_REPORT && performance.now() - lastReportedAt < heartbeatMs;
      if (needed === lastNeeded || isThrottled || (population && isWithinGrace(this.#startedAt))) continue;
      emit({ event: 'waiting', round, needed, missing: this.roster.absent });
      lastNeeded = needed;
      lastReportedAt = performance.now();
    }
  }

  /** Fixes the schema, and tells the sites. */
  setSchema(schema: DataSchema): void {
    this.schema = schema;
    for (const session of this.roster.sessions) session.send({ dataSchema: { json: JSON.stringify(schema) } });
  }

  /** As of the schema that the run has now. */
  createDispatchContext(): DispatchContext {
    const { roster, receiver, spool } = this;
    const { checked, record, population, signal, emit } = this.options;
    const { job } = checked;
    const deadlineSeconds = job.clients.deadlineSeconds ?? (population ? undefined : DEFAULT_DEADLINE_SECONDS);
    const setupDigest = sha256Sync(JSON.stringify([record.id, omitPaths(job), this.schema]));
    return {
      job,
      roster,
      receiver,
      spool,
      setupDigest,
      signal,
      emit,
      deadlineMs: deadlineSeconds && deadlineSeconds * 1000,
    };
  }

  #buildSettlement(clients: readonly string[]): Sent<JoinResponse> {
    const stateIds = Object.fromEntries(clients.map((client) => [client, this.roster.getStateId(client)]));
    const openAssignmentIds = clients.flatMap((client) => this.buffer.getAssignment(client)?.id ?? []);
    return { settlement: { round: this.#checkpoint?.round ?? 0, stateIds, openAssignmentIds } };
  }

  #sendEnd(session: ClientSession): void {
    session.send(this.#buildSettlement(session.clients));
    session.send({ end: this.#end });
    for (const client of session.clients) this.#notifiedClients.add(client);
  }
}
