import type { Rows } from '../datasets/rows.js';
import { agree, type DataSchema, describe } from '../datasets/schema.js';
import type { Engine } from '../kernels/engine.js';
import type { Domain } from '../methods/contract.js';
import type { Instance } from '../methods/instance.js';
import { type CohortRules, cohortRules, withoutPaths } from '../methods/job.js';
import type { CheckedJob } from '../methods/registry.js';
import type { End, JoinResponse, Sent } from '../protos/messages.js';
import { CoveyError, messageOf, packError } from '../shared/errors.js';
import { digestOf } from '../shared/node/hash.js';
import { SeededRandom } from '../shared/random.js';
import { byName } from '../shared/records.js';
import { allFinite } from '../shared/tensor.js';
import { decodeTree, encodeTree, tensorsIn } from '../shared/tree.js';
import type { ServerEvent } from './events.js';
import { Inbox } from './inbox.js';
import type { Inputs } from './inputs.js';
import { Roster, type Session } from './roster.js';
import { Round, type RoundContext } from './round.js';
import { Spool } from './spool.js';
import type { RunFolder } from './storage/run-folder.js';
import type { Checkpoint, Member, RunRecord } from './storage/storage.js';

export interface RunOptions extends Inputs {
  readonly checked: CheckedJob;
  readonly record: RunRecord;
  readonly folder: RunFolder;
  readonly checkpoint?: Checkpoint;
  readonly members: readonly Member[];
  readonly engine: Engine;
  /** A simulation knows its clients beforehand. */
  readonly population?: { readonly clients: ReadonlySet<string> };
  readonly heartbeatMs: number;
  readonly signal: AbortSignal;
  emit(event: ServerEvent): void;
}

/** A deployed round does not wait for ever. A simulated one does, so that a slow machine cannot change its result. */
const DEFAULT_DEADLINE_SECONDS = 600;
/** How many heartbeats a starting server gives its clients to come back. */
const GRACE_HEARTBEATS = 2;

/** Takes a job from its last committed round to its end. */
export class Run {
  readonly roster: Roster;
  readonly spool: Spool;
  readonly inbox: Inbox;
  schema: Domain['schema'] | undefined;
  #checkpoint: Checkpoint | undefined;
  #end: Sent<End> | undefined;
  /** Clients that have been sent the end. */
  readonly #told = new Set<string>();
  readonly #rules: CohortRules;
  readonly #startedAt = performance.now();

  constructor(readonly options: RunOptions) {
    this.roster = new Roster(options.members, options.emit);
    this.spool = new Spool(options.folder.spoolPath);
    this.inbox = new Inbox(this.spool);
    this.#rules = cohortRules(options.checked.job);
    this.#checkpoint = options.checkpoint;
    this.schema = options.checkpoint?.schema ?? options.schema;
  }

  /** Tells a new session all that still holds. */
  greet(session: Session): void {
    session.send({ welcome: { sessionId: session.id, heartbeatMs: this.options.heartbeatMs } });
    if (this.schema) session.send({ dataSchema: { json: JSON.stringify(this.schema) } });
    session.send(this.#settlement(session.clients));
    for (const client of session.clients) {
      const assignment = this.inbox.openFor(client);
      if (assignment) session.send({ assignment });
    }
    if (this.#end) this.#tellEnd(session);
  }

  async train(): Promise<{ instance: Instance; state: unknown; checkpoint: Checkpoint }> {
    const { checked, record, folder, population, signal, emit } = this.options;
    const { job } = checked;
    const schema = this.schema ?? (await this.#agreeOnSchema());
    const { instance, startingWeights, ...data } = this.options.build(schema);
    const deadlineSeconds = job.clients.deadlineSeconds ?? (population ? undefined : DEFAULT_DEADLINE_SECONDS);
    const context: RoundContext = {
      roster: this.roster,
      inbox: this.inbox,
      spool: this.spool,
      quorum: this.#rules.quorum,
      deadlineMs: deadlineSeconds && deadlineSeconds * 1000,
      setupDigest: digestOf(JSON.stringify([record.id, withoutPaths(job), schema])),
      tasks: instance.method.tasks,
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
    for (let round = (this.#checkpoint?.round ?? 0) + 1; round <= job.rounds; round++) {
      try {
        bytes = await this.#playRound(context, instance, round, decodeTree(bytes));
      } catch (error) {
        signal.throwIfAborted();
        const code = packError(error).code === 'input' ? 'input' : 'failed';
        throw new CoveyError(code, `Round ${round} failed: ${messageOf(error)}`, { cause: error });
      }
    }
    return { instance, state: decodeTree(bytes), checkpoint: this.#checkpoint as Checkpoint };
  }

  /** Tells every client, now and when it next joins, that the run is over. */
  announce(end: Sent<End>): void {
    this.#end = end;
    for (const session of this.roster.sessions) this.#tellEnd(session);
  }

  /** Resolves when the clients have fetched what they want and gone. Absent ones get a short while to turn up. */
  async seeClientsOff(): Promise<void> {
    const { heartbeatMs, signal, population } = this.options;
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

  async #playRound(
    context: RoundContext,
    { job, method, schema }: Instance,
    number: number,
    state: unknown,
  ): Promise<Uint8Array> {
    const { folder, engine, signal, emit } = this.options;
    await this.#gather(number);
    const started = performance.now();
    this.roster.enrol();
    const cohort = new SeededRandom(job.seed, number, 'cohort')
      .sample(this.roster.present, this.#rules.perRound)
      .sort(byName);

    const { round, next } = await engine.scope(async (compute) => {
      const round = new Round(context, number, cohort, new SeededRandom(job.seed, number, 'server'), compute);
      const next = await method.round(state, round);
      for (const [name, tensor] of Object.entries(tensorsIn(next))) {
        if (!allFinite(tensor))
          throw new CoveyError(
            'failed',
            `"${name}" came out as NaN or infinity, and was not saved. Try a lower learning rate.`,
          );
      }
      if (number % job.evaluate.every === 0 || number === job.rounds) await method.evaluate?.(next, round);
      return { round, next };
    }, signal);

    const bytes = encodeTree(next);
    const stateDigest = await folder.blobs.put(bytes);
    const summary = {
      round: number,
      clients: round.contributors ?? 0,
      metrics: round.metrics,
      clientMetrics: Object.fromEntries(round.clientMetrics),
      seconds: Math.round(performance.now() - started) / 1000,
    };
    const checkpoint = { ...summary, schema, stateDigest };
    await this.roster.commit(round.stateIds, (changed) => folder.store.commit(checkpoint, changed));
    this.#checkpoint = checkpoint;
    emit({ event: 'round', ...summary });

    const bySession = new Map<Session | undefined, string[]>();
    for (const client of cohort) {
      const session = this.roster.sessionOf(client);
      bySession
        .set(session, bySession.get(session) ?? [])
        .get(session)
        ?.push(client);
    }
    for (const [session, clients] of bySession) session?.send(this.#settlement(clients));
    await Promise.all([folder.blobs.keepOnly([stateDigest]), this.spool.clear()]);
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
    const test = this.options.test as Rows | undefined;
    const sites = this.roster.sessions.flatMap(({ description }) => description ?? []);
    const schema = agree(test ? [...sites, { ...describe({ train: test }), rows: 0 }] : sites);
    this.schema = schema;
    for (const session of this.roster.sessions) session.send({ dataSchema: { json: JSON.stringify(this.schema) } });
    return schema;
  }

  #settlement(clients: readonly string[]): Sent<JoinResponse> {
    const stateIds = Object.fromEntries(clients.map((client) => [client, this.roster.stateIdOf(client)]));
    return { settlement: { round: this.#checkpoint?.round ?? 0, stateIds } };
  }

  #tellEnd(session: Session): void {
    session.send(this.#settlement(session.clients));
    session.send({ end: this.#end });
    for (const client of session.clients) this.#told.add(client);
  }
}
