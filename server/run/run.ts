import { basename, resolve } from 'node:path';
import type { Rows } from '../../datasets/rows.js';
import { type ClientStatistics, computeStatistics } from '../../datasets/statistics.js';
import type { Domain } from '../../federation/contract.js';
import { sumTotals } from '../../federation/history.js';
import { type Job, omitPaths, resolveCohortRules } from '../../federation/job.js';
import type { RunTotals } from '../../federation/report.js';
import type { Schedule } from '../../federation/schedule.js';
import type { Engine } from '../../kernels/engine.js';
import type { End, JoinResponse, Sent } from '../../protos/messages.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { siteOwnerId } from '../access/authenticator.js';
import type { Clock } from '../clock.js';
import type { ServerEvent } from '../events.js';
import { AsyncReplyBuffer } from '../rounds/async-reply-buffer.js';
import { PayloadSpool } from '../rounds/payload-spool.js';
import { ReplyReceiver } from '../rounds/reply-receiver.js';
import type { DispatchContext } from '../rounds/round-dependencies.js';
import { TimelineRecorder } from '../rounds/timeline.js';
import { RelayLinks } from '../rpc/relay-links.js';
import type { RunFolder } from '../storage/run-folder.js';
import type { OpenRound, RoundCheckpoint, RunMember, RunRecord } from '../storage/store-interfaces.js';
import type { RunTracking } from '../trackers/run-tracking.js';
import { ClientProgress } from './client-progress.js';
import { ClientReports } from './client-reports.js';
import { ClientRoster, type ClientSession, type MemberChanges } from './client-roster.js';
import { DeclinedSites } from './declined-sites.js';
import type { DefaultsFallback } from './defaults-fallback.js';
import type { RunInputs, SimulationInputs } from './inputs.js';
import { LatestModel } from './latest-model.js';
import { SiteLayouts } from './site-layouts.js';
import { describeWait, WaitStatus } from './wait-status.js';
import { WarningLog } from './warning-log.js';

/** What storage held of the run when this server opened it. */
export interface StoredProgress {
  readonly checkpoint?: RoundCheckpoint;
  readonly openRound?: OpenRound;
  readonly members: readonly RunMember[];
  readonly totals: RunTotals;
}

/** What the server gives a run to work with. */
export interface RunResources {
  readonly folder: RunFolder;
  readonly engine: Engine;
  readonly clock: Clock;
  emit(event: ServerEvent): void;
}

export interface RunSettings {
  readonly heartbeatMs: number;
  readonly maxSpoolBytes?: number;
  /** A simulation knows its clients beforehand. */
  readonly simulation?: SimulationInputs;
  /** Shown to the operator before the first round. */
  readonly warnings?: readonly string[];
  /** Set for a new deployed run whose job got the revised defaults unasked. */
  readonly defaultsFallback?: DefaultsFallback;
  /** Set if the run's metrics go to TensorBoard or MLflow. */
  readonly tracking?: RunTracking;
  /** Set if other jobs may be waiting for this one. */
  readonly queue?: {
    /** How many invited sites may yet join, if these owners will not. */
    countInvitedSites(declined: ReadonlySet<string>): number;
  };
}

/** A deployed round does not wait for ever. A simulated one does, so that a slow machine cannot change its result. */
export const DEFAULT_DEADLINE_SECONDS = 600;
const DEFAULT_GRACE_HEARTBEATS = 2;

/** The live state of one run of a job, which the round loop and the RPC handlers share, and what clients are told of it. */
export class Run {
  readonly folder: RunFolder;
  readonly engine: Engine;
  readonly clock: Clock;
  readonly emit: RunResources['emit'];
  readonly openedAtMs: number;
  /** A simulation has none, since its result must not depend on timing. */
  readonly schedule: Schedule;
  readonly deadlineMs: number | undefined;
  /** How long a client that has just left, or has yet to find a restarted server, may be waited for. */
  readonly graceMs: number;

  readonly roster: ClientRoster;
  readonly reports: ClientReports;
  readonly declinedSites: DeclinedSites;
  readonly siteLayouts: SiteLayouts;
  readonly waitStatus = new WaitStatus();
  readonly warnings: WarningLog;
  readonly latestModel = new LatestModel(this);
  readonly relayLinks: RelayLinks;
  readonly spool: PayloadSpool;
  readonly timeline: TimelineRecorder;
  readonly receiver: ReplyReceiver;
  readonly progress: ClientProgress;
  readonly buffer = new AsyncReplyBuffer();
  /** Describes the server's own test data, which sites must match until there is a schema. */
  readonly testDescription: ClientStatistics | undefined;

  readonly #stopper = new AbortController();
  #schema: Domain['schema'] | undefined;
  #lastCheckpoint: RoundCheckpoint | undefined;
  #setupDigest: string | undefined;
  #lastOpenedAtMs: number | undefined;
  #end: Sent<End> | undefined;
  readonly #clientsToldOfEnd = new Set<string>();

  constructor(
    public record: RunRecord,
    public inputs: RunInputs,
    readonly stored: StoredProgress,
    readonly settings: RunSettings,
    { folder, engine, clock, emit }: RunResources,
  ) {
    this.folder = folder;
    this.engine = engine;
    this.clock = clock;
    this.warnings = new WarningLog(stored.checkpoint?.warnings);
    this.emit = (event) => {
      if (event.event === 'warning') this.warnings.add(event);
      emit(event);
    };
    this.openedAtMs = clock.nowMs();
    this.schedule = settings.simulation ? {} : (this.job.schedule ?? {});
    const deadlineSeconds =
      this.job.clients.deadlineSeconds ?? (settings.simulation ? undefined : DEFAULT_DEADLINE_SECONDS);
    this.deadlineMs = deadlineSeconds && 1000 * deadlineSeconds;
    const { graceSeconds } = this.schedule;
    this.graceMs = graceSeconds === undefined ? DEFAULT_GRACE_HEARTBEATS * settings.heartbeatMs : 1000 * graceSeconds;

    this.roster = new ClientRoster(stored.members, clock, this.emit);
    this.reports = new ClientReports(this.roster, (message) => this.warn(message));
    this.declinedSites = new DeclinedSites(clock);
    this.siteLayouts = new SiteLayouts(this.roster, resolveCohortRules(this.job).count);
    this.relayLinks = new RelayLinks(this.roster, settings.heartbeatMs);
    this.spool = new PayloadSpool(folder.spoolPath, settings.maxSpoolBytes);
    this.timeline = new TimelineRecorder(clock);
    this.receiver = new ReplyReceiver(this.spool, this.timeline);
    this.progress = new ClientProgress(this.receiver, this.emit);

    this.#lastCheckpoint = stored.checkpoint;
    const storedOpeningMs = stored.checkpoint?.openedAtMs;
    this.#lastOpenedAtMs = storedOpeningMs && clock.nowMs() - Math.max(0, Date.now() - storedOpeningMs);
    this.#schema = (stored.checkpoint ?? stored.openRound)?.schema ?? inputs.schema;
    this.testDescription =
      inputs.test && !this.#schema ? computeStatistics({ train: inputs.test as Rows }, this.job.data) : undefined;
  }

  get job(): Job {
    return this.inputs.resolved.job;
  }

  get name(): string {
    return basename(resolve(this.folder.path));
  }

  /** How clients encode their data. It is missing until the sites have agreed on it, unless the job's inputs fix it. */
  get schema(): Domain['schema'] | undefined {
    return this.#schema;
  }

  /** The last committed round. */
  get last(): RoundCheckpoint | undefined {
    return this.#lastCheckpoint;
  }

  /** When the last committed round opened, by the run's clock. */
  get lastOpenedAtMs(): number | undefined {
    return this.#lastOpenedAtMs;
  }

  get totals(): RunTotals {
    return this.#lastCheckpoint?.totals ?? this.stored.totals;
  }

  /** For the operator: whom the run is waiting for, and what happens next. It is empty while the run is not held up. */
  get waitNote(): string {
    const wait = this.waitStatus.current;
    return wait ? `${describeWait(wait)} ${this.declinedSites.describe()}`.trimEnd() : '';
  }

  /** Set once the run has finished or failed. */
  get end(): Sent<End> | undefined {
    return this.#end;
  }

  /** Aborts, with the cause, when the run is stopped. */
  get signal(): AbortSignal {
    return this.#stopper.signal;
  }

  stop(cause: Error): void {
    this.#stopper.abort(cause);
  }

  /** Tells the operator, as part of the round in progress. */
  warn(message: string): void {
    this.emit({ event: 'warning', round: Math.min(this.job.rounds, (this.last?.round ?? 0) + 1), message });
  }

  /** A server with one job waits for sites that have declined to think again. A queue must get on to its next job. */
  failIfTooManyDeclined(needed: number): void {
    const { queue } = this.settings;
    if (!queue) return;
    const countWillingSites = (declined: ReadonlySet<string>) =>
      Math.max(this.roster.presentCount, queue.countInvitedSites(declined));
    this.declinedSites.throwIfTooMany(needed, countWillingSites, this.graceMs);
  }

  /** Brings a new session up to date: the schema, the last committed round, its open assignments, and the end. */
  sendSnapshot(session: ClientSession): void {
    const startIds = [...(this.record.startIds ?? [])];
    session.send({ welcome: { sessionId: session.id, heartbeatMs: this.settings.heartbeatMs, startIds } });
    if (this.#schema) this.#sendSchema(session);
    session.send(this.#buildSettlement(session.clients));
    for (const client of session.clients) {
      const assignment = this.receiver.getAssignment(client);
      if (assignment) session.send({ assignment });
    }
    if (this.#end) this.#sendEnd(session);
  }

  /** Has the run go on without a site, or without all of a relay's clients, unless they join again. */
  evict(site: string, reason: string): void {
    const owner = siteOwnerId(site);
    const clients = new Set([site, ...this.roster.getClients(owner)]);
    this.relayLinks.close(owner);
    for (const client of clients) {
      const session = this.roster.getSession(client);
      if (session) this.roster.detach(session);
      this.roster.evicted.set(client, reason);
      this.receiver.dismiss(client, reason);
    }
  }

  /** Whether a payload is the final model, or the request of an open assignment of one of this owner's clients. */
  mayDownload(digest: string, owner: string): boolean {
    if (digest === this.#end?.model?.digest) return true;
    const isRequestedBy = (client: string) => {
      const { request, frozen } = this.receiver.getAssignment(client) ?? {};
      return request?.digest === digest || frozen?.digest === digest;
    };
    return this.roster.getClients(owner).some(isRequestedBy);
  }

  /** Before the first round, changes the options of the job's method or model. Every client has to join again. */
  async replaceJob(id: string, inputs: RunInputs): Promise<void> {
    const record = { ...this.record, id, job: omitPaths(inputs.resolved.job), inputs: inputs.digests };
    await this.folder.store.saveRun(record);
    this.record = record;
    this.inputs = inputs;
    this.#schema = inputs.schema;
    this.closeSessions();
  }

  /** Ends the stream of every client and relay. */
  closeSessions(): void {
    this.relayLinks.close();
    for (const session of this.roster.sessions) session.close();
  }

  /** Fixes the schema, and tells the sites. */
  setSchema(schema: Domain['schema']): void {
    this.#schema = schema;
    this.#setupDigest = undefined;
    for (const session of this.roster.sessions) this.#sendSchema(session);
  }

  /** Makes a round final in one transaction, tells the clients that were in it, and drops its payloads. */
  async commit(round: RoundCheckpoint, changes: MemberChanges, involvedClients: readonly string[]): Promise<void> {
    const elapsedMs = 1000 * round.seconds;
    const totals = sumTotals([this.totals, round]);
    const checkpoint = { ...round, totals, openedAtMs: Date.now() - elapsedMs, warnings: this.warnings.snapshot };
    this.#lastOpenedAtMs = this.clock.nowMs() - elapsedMs;
    await this.roster.commit(changes, (changed) => this.folder.store.commit(checkpoint, changed));
    this.#lastCheckpoint = checkpoint;
    this.buffer.onCommit();
    for (const [session, clients] of this.roster.groupBySession(new Set(involvedClients)))
      session.send(this.#buildSettlement(clients));
    this.spool.keepOnly(
      new Set(this.buffer.assignments.flatMap(({ id, request, frozen }) => [id, request?.digest, frozen?.digest])),
    );
  }

  /** Tells every client, now or when it next joins, that the run is over. */
  announceEnd(end: Sent<End>): void {
    this.#end = end;
    this.timeline.stop();
    for (const session of this.roster.sessions) this.#sendEnd(session);
  }

  wasToldOfEnd(client: string): boolean {
    return this.#clientsToldOfEnd.has(client);
  }

  /** Assignment ids depend on the schema, so each attempt at a round has a context of its own. */
  createDispatchContext(): DispatchContext {
    const { job, roster, reports, waitStatus, receiver, spool, clock, signal, emit } = this;
    this.#setupDigest ??= sha256Sync(JSON.stringify([this.record.id, omitPaths(job), this.#schema]));
    const setupDigest = this.#setupDigest;
    return { job, roster, reports, waitStatus, receiver, spool, clock, setupDigest, signal, emit };
  }

  /**
   * A settlement tells clients which of their private states are committed, and which assignments still count. Under early
   * stopping a client stores two states: the kept round's, which it ends with, and its latest, from which the run may go on.
   */
  #buildSettlement(clients: readonly string[]): Sent<JoinResponse> {
    const hasFinished = this.#end !== undefined && !this.#end.failure;
    const stateIds = new Map<string, string>();
    const openAssignmentIds: string[] = [];
    for (const client of clients) {
      const latest = this.roster.getStateId(client);
      const kept = this.roster.members.get(client)?.keptStateId ?? latest;
      stateIds.set(client, hasFinished ? kept : latest);
      openAssignmentIds.push(...this.buffer.listOpenAssignmentIds(client));
      if (kept !== latest) openAssignmentIds.push(hasFinished ? latest : kept);
    }
    return {
      settlement: {
        round: this.#lastCheckpoint?.round ?? 0,
        stateIds: Object.fromEntries(stateIds),
        openAssignmentIds,
      },
    };
  }

  #sendSchema(session: ClientSession): void {
    session.send({ dataSchema: { json: JSON.stringify(this.#schema) } });
  }

  #sendEnd(session: ClientSession): void {
    session.send(this.#buildSettlement(session.clients));
    session.send({ end: this.#end });
    for (const client of session.clients) this.#clientsToldOfEnd.add(client);
  }
}
