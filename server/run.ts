import { basename, resolve } from 'node:path';
import type { Rows } from '../datasets/rows.js';
import type { DataSchema } from '../datasets/schema.js';
import { type Described, describe } from '../datasets/statistics.js';
import type { Engine } from '../kernels/engine.js';
import type { Domain } from '../methods/contract.js';
import { type CohortRules, cohortRules, withoutPaths } from '../methods/job.js';
import type { End, JoinResponse, Sent } from '../protos/messages.js';
import { digestOf } from '../shared/node/hash.js';
import { ownerNamed } from './access/gate.js';
import type { ServerEvent } from './events.js';
import type { Inputs } from './inputs.js';
import { Links } from './links.js';
import { Roster, type Session } from './roster.js';
import { ReplyBuffer } from './rounds/buffer.js';
import type { Channel } from './rounds/context.js';
import { Inbox } from './rounds/inbox.js';
import { Spool } from './rounds/spool.js';
import type { RunFolder } from './storage/run-folder.js';
import type { Checkpoint, Member, OpenRound, RunRecord } from './storage/storage.js';

export interface RunOptions extends Inputs {
  readonly record: RunRecord;
  /** The folder's path. */
  readonly out: string;
  readonly folder: RunFolder;
  readonly checkpoint?: Checkpoint;
  readonly openRound?: OpenRound;
  readonly members: readonly Member[];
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
const FEW_MISSING = 20;

/** Where a run stands, and what its clients are told of that. */
export class Run {
  readonly roster: Roster;
  readonly spool: Spool;
  readonly inbox: Inbox;
  readonly links: Links;
  schema: Domain['schema'] | undefined;
  /** Of the server's own data, while there is no schema to hold sites to. */
  readonly testDescription: Described | undefined;
  #checkpoint: Checkpoint | undefined;
  #end: Sent<End> | undefined;
  /** Clients that have been sent the end. */
  readonly #told = new Set<string>();
  readonly buffer = new ReplyBuffer();
  readonly #rules: CohortRules;
  readonly #startedAt = performance.now();
  /** When a client was first here. Those of a frozen server take a while to give it up, and then all come at about once. */
  #reachedAt: number | undefined;

  constructor(readonly options: RunOptions) {
    this.roster = new Roster(options.members, options.emit);
    this.spool = new Spool(options.folder.spoolPath, options.maxSpoolBytes);
    this.inbox = new Inbox(this.spool);
    this.links = new Links(this.roster, options.heartbeatMs);
    this.#rules = cohortRules(options.checked.job);
    this.#checkpoint = options.checkpoint;
    this.schema = (options.checkpoint ?? options.openRound)?.schema ?? options.schema;
    this.testDescription =
      options.test && !this.schema ? describe({ train: options.test as Rows }, options.checked.job.data) : undefined;
  }

  get name(): string {
    return basename(resolve(this.options.out));
  }

  /** The last committed round. */
  get last(): Checkpoint | undefined {
    return this.#checkpoint;
  }

  /** Once the run is over. */
  get end(): Sent<End> | undefined {
    return this.#end;
  }

  /** Tells a new session all that still holds. */
  greet(session: Session): void {
    this.#reachedAt ??= performance.now();
    session.send({ welcome: { sessionId: session.id, heartbeatMs: this.options.heartbeatMs } });
    if (this.schema) session.send({ dataSchema: { json: JSON.stringify(this.schema) } });
    session.send(this.#settlement(session.clients));
    for (const client of session.clients) {
      const assignment = this.inbox.assignmentOf(client);
      if (assignment) session.send({ assignment });
    }
    if (this.#end) this.#tellEnd(session);
  }

  /** Has the run go on without a site, or without all of a relay's clients, now and in every round, unless they join again. */
  shutOut(site: string, reason: string): void {
    const owner = ownerNamed(site);
    const clients = new Set([site, ...this.roster.clientsOf(owner)]);
    this.links.close(owner);
    for (const client of clients) {
      const session = this.roster.sessionOf(client);
      if (session) this.roster.detach(session);
      this.roster.barred.set(client, reason);
      this.inbox.dismiss(client, reason);
    }
  }

  /** Whether a payload is for every client, or in an assignment that one of this owner's has yet to answer. */
  isOffered(digest: string, owner: string): boolean {
    if (digest === this.#end?.model?.digest) return true;
    const asks = (client: string) => this.inbox.assignmentOf(client)?.request?.digest === digest;
    return this.roster.clientsOf(owner).some(asks);
  }

  /** Makes a round final, tells those who were in it, and drops its payloads. */
  async commit(
    checkpoint: Checkpoint,
    stateIds: ReadonlyMap<string, string>,
    involved: readonly string[],
  ): Promise<void> {
    await this.roster.commit(stateIds, (changed) => this.options.folder.store.commit(checkpoint, changed));
    this.#checkpoint = checkpoint;
    for (const [session, clients] of this.roster.bySession(new Set(involved))) session.send(this.#settlement(clients));
    this.spool.keepOnly(new Set(this.buffer.assignments.flatMap(({ id, request }) => [id, request?.digest])));
  }

  /** Tells every client, now and when it next joins, that the run is over. */
  announce(end: Sent<End>): void {
    this.#end = end;
    for (const session of this.roster.sessions) this.#tellEnd(session);
  }

  /** Resolves when the clients have fetched what they want and gone. Absent ones get a short while to turn up. */
  async seeClientsOff(signal: AbortSignal): Promise<void> {
    const { heartbeatMs, population } = this.options;
    const waitsForAbsent = !population && !this.#end?.failure;
    const since = performance.now();
    const stay = () => {
      const waitedMs = performance.now() - since;
      if (this.roster.presentCount > 0) return waitedMs < DEFAULT_DEADLINE_SECONDS * 1000;
      return (
        waitsForAbsent &&
        waitedMs < GRACE_HEARTBEATS * heartbeatMs &&
        this.roster.absent.some((client) => !this.#told.has(client))
      );
    };
    while (!signal.aborted && stay()) await this.roster.nextChange(signal, heartbeatMs);
  }

  /** Round 1, and every simulated round, waits for all the job's clients. Any other waits for a quorum. */
  async gather(round: number): Promise<void> {
    const { population, heartbeatMs, signal, emit } = this.options;
    const { count, quorum } = this.#rules;
    const isWithinGrace = (since = performance.now()) => performance.now() - since < GRACE_HEARTBEATS * heartbeatMs;
    const isFirst = round === (this.options.checkpoint?.round ?? 0) + 1;
    for (let [said, saidAt] = [0, -Infinity]; ; await this.roster.nextChange(signal, heartbeatMs)) {
      signal.throwIfAborted();
      const everyone = population || round === 1 || (isFirst && isWithinGrace(this.#reachedAt));
      const needed = (everyone ? count : quorum) - this.roster.presentCount;
      if (needed <= 0) return;
      // A simulation's workers are on their way, which is no news. Nor is each one of a crowd.
      const isCrowd = needed > FEW_MISSING && performance.now() - saidAt < heartbeatMs;
      if (needed === said || isCrowd || (population && isWithinGrace(this.#startedAt))) continue;
      emit({ event: 'waiting', round, needed, missing: this.roster.absent });
      [said, saidAt] = [needed, performance.now()];
    }
  }

  /** Fixes the schema, and tells the sites. */
  adopt(schema: DataSchema): void {
    this.schema = schema;
    for (const session of this.roster.sessions) session.send({ dataSchema: { json: JSON.stringify(schema) } });
  }

  /** As of the schema that the run has now. */
  channel(): Channel {
    const { roster, inbox, spool } = this;
    const { checked, record, population, signal, emit } = this.options;
    const { job } = checked;
    const deadlineSeconds = job.clients.deadlineSeconds ?? (population ? undefined : DEFAULT_DEADLINE_SECONDS);
    const setupDigest = digestOf(JSON.stringify([record.id, withoutPaths(job), this.schema]));
    return {
      job,
      roster,
      inbox,
      spool,
      setupDigest,
      signal,
      emit,
      deadlineMs: deadlineSeconds && deadlineSeconds * 1000,
    };
  }

  #settlement(clients: readonly string[]): Sent<JoinResponse> {
    const stateIds = Object.fromEntries(clients.map((client) => [client, this.roster.stateIdOf(client)]));
    const openAssignmentIds = clients.flatMap((client) => this.buffer.assignmentOf(client)?.id ?? []);
    return { settlement: { round: this.#checkpoint?.round ?? 0, stateIds, openAssignmentIds } };
  }

  #tellEnd(session: Session): void {
    session.send(this.#settlement(session.clients));
    session.send({ end: this.#end });
    for (const client of session.clients) this.#told.add(client);
  }
}
