import { basename, resolve } from 'node:path';
import type { Rows } from '../datasets/rows.js';
import { agree, type DataSchema, type Description, describe } from '../datasets/schema.js';
import type { Engine } from '../kernels/engine.js';
import { cautionsAbout } from '../methods/aggregation/checks.js';
import type { Domain } from '../methods/contract.js';
import type { Instance } from '../methods/instance.js';
import { type CohortRules, cohortRules, withoutPaths } from '../methods/job.js';
import type { CheckedJob } from '../methods/registry.js';
import type { End, JoinResponse, Sent } from '../protos/messages.js';
import { CoveyError, messageOf, packError } from '../shared/errors.js';
import { digestOf } from '../shared/node/hash.js';
import { SeededRandom } from '../shared/random.js';
import { allFinite } from '../shared/tensor.js';
import { decodeTree, encodeTree, tensorsIn } from '../shared/tree.js';
import type { ServerEvent } from './events.js';
import type { Inputs } from './inputs.js';
import { Roster, type Session } from './roster.js';
import { ReplyBuffer } from './rounds/buffer.js';
import { drawCohort } from './rounds/cohort.js';
import type { RoundContext } from './rounds/context.js';
import { Inbox } from './rounds/inbox.js';
import { Journal } from './rounds/journal.js';
import { Round } from './rounds/round.js';
import { Spool } from './rounds/spool.js';
import type { RunFolder } from './storage/run-folder.js';
import type { Checkpoint, Member, OpenRound, RunRecord } from './storage/storage.js';

export interface RunOptions extends Inputs {
  readonly checked: CheckedJob;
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

function checkFinite(state: unknown): void {
  for (const [name, tensor] of Object.entries(tensorsIn(state))) {
    if (!allFinite(tensor))
      throw new CoveyError(
        'failed',
        `"${name}" came out as NaN or infinity, and was not saved. Try a lower learning rate.`,
      );
  }
}

/** Takes a job from its last committed round to its end. */
export class Run {
  readonly roster: Roster;
  readonly spool: Spool;
  readonly inbox: Inbox;
  schema: Domain['schema'] | undefined;
  /** Of the server's own data, while there is no schema to hold sites to. */
  readonly testDescription: Description | undefined;
  #checkpoint: Checkpoint | undefined;
  #end: Sent<End> | undefined;
  /** Clients that have been sent the end. */
  readonly #told = new Set<string>();
  readonly #buffer = new ReplyBuffer();
  readonly #rules: CohortRules;
  readonly #startedAt = performance.now();

  constructor(readonly options: RunOptions) {
    this.roster = new Roster(options.members, options.emit);
    this.spool = new Spool(options.folder.spoolPath, options.maxSpoolBytes);
    this.inbox = new Inbox(this.spool);
    this.#rules = cohortRules(options.checked.job);
    this.#checkpoint = options.checkpoint;
    this.schema = (options.checkpoint ?? options.openRound)?.schema ?? options.schema;
    this.testDescription = options.test && !this.schema ? describe({ train: options.test as Rows }) : undefined;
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
    session.send({ welcome: { sessionId: session.id, heartbeatMs: this.options.heartbeatMs } });
    if (this.schema) session.send({ dataSchema: { json: JSON.stringify(this.schema) } });
    session.send(this.#settlement(session.clients));
    for (const client of session.clients) {
      const assignment = this.inbox.assignmentOf(client);
      if (assignment) session.send({ assignment });
    }
    if (this.#end) this.#tellEnd(session);
  }

  /** Has the run go on without a client, now and in every round, unless it joins again. */
  bar(client: string, reason: string): void {
    const session = this.roster.sessionOf(client);
    if (session) this.roster.detach(session);
    this.roster.barred.set(client, reason);
    this.inbox.dismiss(client, reason);
  }

  /** Whether a payload is for every client, or in an assignment that one of this owner's has yet to answer. */
  isOffered(digest: string, owner: string): boolean {
    if (digest === this.#end?.model?.digest) return true;
    const asks = (client: string) => this.inbox.assignmentOf(client)?.request?.digest === digest;
    return this.roster.clientsOf(owner).some(asks);
  }

  async train(): Promise<{ instance: Instance; state: unknown; checkpoint: Checkpoint; endedEarly?: string }> {
    const { checked, record, folder, population, signal, emit } = this.options;
    const { job } = checked;
    const schema = this.schema ?? (await this.#agreeOnSchema());
    const { instance, startingWeights, ...data } = this.options.build(schema);
    const deadlineSeconds = job.clients.deadlineSeconds ?? (population ? undefined : DEFAULT_DEADLINE_SECONDS);
    const context: RoundContext = {
      instance,
      roster: this.roster,
      inbox: this.inbox,
      spool: this.spool,
      quorum: this.#rules.quorum,
      deadlineMs: deadlineSeconds && deadlineSeconds * 1000,
      setupDigest: digestOf(JSON.stringify([record.id, withoutPaths(job), schema])),
      ...data,
      signal,
      emit,
    };

    // A round always starts from decoded bytes, so a run that was resumed cannot differ from one that was not.
    let bytes = this.#checkpoint
      ? await folder.blobs.get(this.#checkpoint.stateDigest)
      : encodeTree(
          await instance.method.initial({
            weights: await startingWeights(),
            random: new SeededRandom(job.seed, 'initial'),
          }),
        );
    const first = (this.#checkpoint?.round ?? 0) + 1;
    for (const message of cautionsAbout(job, [...instance.routes.values()], instance.budget))
      emit({ event: 'warning', round: first, message });
    let endedEarly: string | undefined;
    for (let round = first; round <= job.rounds; round++) {
      endedEarly = this.#overBudget(instance, round);
      if (endedEarly) {
        emit({ event: 'warning', round, message: endedEarly });
        break;
      }
      try {
        bytes = await this.#playRound(context, round, decodeTree(bytes));
      } catch (error) {
        signal.throwIfAborted();
        const code = packError(error).code === 'input' ? 'input' : 'failed';
        throw new CoveyError(code, `Round ${round} failed: ${messageOf(error)}`, { cause: error });
      }
    }
    return { instance, state: decodeTree(bytes), checkpoint: this.#checkpoint as Checkpoint, endedEarly };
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
      if (this.roster.present.length > 0) return waitedMs < DEFAULT_DEADLINE_SECONDS * 1000;
      return (
        waitsForAbsent &&
        waitedMs < GRACE_HEARTBEATS * heartbeatMs &&
        this.roster.absent.some((client) => !this.#told.has(client))
      );
    };
    while (!signal.aborted && stay()) await this.roster.nextChange(signal, heartbeatMs);
  }

  /** Why the run must end before this round, if it must. */
  #overBudget({ budget }: Instance, round: number): string | undefined {
    const account = this.#checkpoint?.account;
    if (!account || !budget || budget.allows(account, 1)) return undefined;
    return `The run ends after round ${round - 1}, since one more would take epsilon past ${budget.options.epsilon}.`;
  }

  async #playRound(context: RoundContext, number: number, state: unknown): Promise<Uint8Array> {
    const { folder, engine, openRound, signal, emit } = this.options;
    const { job, method, schema, budget } = context.instance;
    await this.#gather(number);
    const started = performance.now();
    this.roster.enrol();
    this.inbox.timeline.open(number);
    const idle = this.roster.present.filter((client) => !this.#buffer.assignmentOf(client));
    const open: OpenRound =
      openRound?.round === number
        ? openRound
        : {
            round: number,
            schema,
            account: this.#checkpoint?.account ?? budget?.open(),
            cohort: drawCohort(context.instance, number, idle),
            entries: {},
            charges: 0,
          };
    const journal = new Journal(folder, this.roster, open);

    const { round, next } = await engine.scope(async (compute) => {
      const random = new SeededRandom(job.seed, number, 'server');
      const round = new Round(context, {
        round: number,
        cohort: open.cohort,
        random,
        compute,
        journal,
        buffer: this.#buffer,
      });
      const next = await method.round(state, round);
      checkFinite(next);
      const { account } = journal;
      const last = number === job.rounds || (account && !budget?.allows(account, 1));
      if (number % job.evaluate.every === 0 || last) await method.evaluate?.(next, round);
      return { round, next };
    }, signal);
    if (job.compression.name !== 'none') round.report({ bytesUp: round.traffic.bytesUp });
    if (budget && journal.account) round.report(budget.metricsOf(journal.account));

    const bytes = encodeTree(next);
    const stateDigest = await folder.blobs.put(bytes);
    const summary = {
      round: number,
      clients: round.contributors ?? 0,
      metrics: round.metrics,
      clientMetrics: Object.fromEntries(round.clientMetrics),
      seconds: Math.round(performance.now() - started) / 1000,
      ...round.traffic,
      refusals: this.inbox.timeline.refusals,
    };
    const checkpoint = {
      ...summary,
      schema,
      stateDigest,
      account: journal.account,
      timeline: this.inbox.timeline.close(),
    };
    await this.roster.commit(round.stateIds, (changed) => folder.store.commit(checkpoint, changed));
    this.#checkpoint = checkpoint;
    emit({ event: 'round', ...summary });

    for (const [session, clients] of this.roster.bySession(new Set([...open.cohort, ...round.cohort])))
      session.send(this.#settlement(clients));
    this.spool.keepOnly(new Set(this.#buffer.assignments.flatMap(({ id, request }) => [id, request?.digest])));
    await folder.blobs.keepOnly([stateDigest]);
    return bytes;
  }

  /** Round 1, and every simulated round, waits for all the job's clients. Any other waits for a quorum. */
  async #gather(round: number): Promise<void> {
    const { population, heartbeatMs, signal, emit } = this.options;
    const { count, quorum } = this.#rules;
    for (let said = 0; ; await this.roster.nextChange(signal, heartbeatMs)) {
      signal.throwIfAborted();
      const starting = performance.now() - this.#startedAt < GRACE_HEARTBEATS * heartbeatMs;
      const everyone = population || round === 1 || (starting && round === (this.options.checkpoint?.round ?? 0) + 1);
      const needed = (everyone ? count : quorum) - this.roster.present.length;
      if (needed <= 0) return;
      // A simulation's workers are on their way, which is no news.
      if (needed !== said && !(population && starting)) {
        emit({ event: 'waiting', round, needed, missing: this.roster.absent });
        said = needed;
      }
    }
  }

  async #agreeOnSchema(): Promise<DataSchema> {
    await this.#gather(1);
    const test = this.testDescription;
    const sites = this.roster.sessions.flatMap(({ description }) => description ?? []);
    const schema = agree(test ? [...sites, { ...test, rows: 0 }] : sites);
    this.schema = schema;
    for (const session of this.roster.sessions) session.send({ dataSchema: { json: JSON.stringify(this.schema) } });
    return schema;
  }

  #settlement(clients: readonly string[]): Sent<JoinResponse> {
    const stateIds = Object.fromEntries(clients.map((client) => [client, this.roster.stateIdOf(client)]));
    const openAssignmentIds = clients.flatMap((client) => this.#buffer.assignmentOf(client)?.id ?? []);
    return { settlement: { round: this.#checkpoint?.round ?? 0, stateIds, openAssignmentIds } };
  }

  #tellEnd(session: Session): void {
    session.send(this.#settlement(session.clients));
    session.send({ end: this.#end });
    for (const client of session.clients) this.#told.add(client);
  }
}
