import type { AnyRows, Dataset } from '../datasets/rows.js';
import type { Described } from '../datasets/statistics.js';
import type { Engine } from '../kernels/engine.js';
import type { Route } from '../methods/aggregation/route.js';
import type { Client, Domain, Question } from '../methods/contract.js';
import { examplesOf, type Instance, modelOf } from '../methods/instance.js';
import type { Job } from '../methods/job.js';
import { partFor } from '../methods/model-file.js';
import type { ModelOptions } from '../models/zoo.js';
import type { Assignment } from '../protos/messages.js';
import { inputError } from '../shared/errors.js';
import { type Fields, isSummable, refuse, type Values } from '../shared/fields.js';
import { SeededRandom } from '../shared/random.js';
import { isRecord, mapValues, pickBy } from '../shared/records.js';
import type { Tensors } from '../shared/tensor.js';
import { decodeRequest } from '../shared/wire.js';
import { Ledger, type Shelf } from './ledger.js';
import { Outgoing, type TextFilter } from './outgoing.js';
import { answerStage } from './secure-stages.js';

/**
 * Data that stays as it is, or a function that gives it. Called with the run's instance, that takes in whatever is new
 * and fits the run.
 */
export type Supply = Dataset<AnyRows> | ((instance?: Instance) => Dataset<AnyRows>);

/** What a task is done with. */
export interface Means {
  readonly engine: Engine;
  readonly signal: AbortSignal;
  warn(message: string): void;
}

export interface ParticipantOptions {
  readonly group?: string;
  /**
   * Files no reply that leaves nothing else behind. Such a reply can be computed again, bit for bit, and for a small
   * task the file costs more than a crash would.
   */
  readonly forgetful?: boolean;
  readonly filter?: TextFilter;
  /** Makes a simulated client faulty. */
  tamper?(reply: Values<Fields>): Values<Fields>;
  /** Hears of each shared model that the client is sent, and of each of its own that a round commits. */
  watcher?(
    kind: 'shared' | 'personal',
    instance: Instance,
    group: string | undefined,
    model: { weights: Tensors; model?: ModelOptions },
  ): Promise<void>;
}

const decoded = new WeakMap<Uint8Array, { fields: Fields; values: Values<Fields> }>();

/** The clients of a process share a download, and so its checks. Only tensors are shared: nobody may change those. */
function valuesIn(fields: Fields, request: Uint8Array): Values<Fields> {
  if (!Object.values(fields).every(isSummable)) return decodeRequest(fields, request);
  const known = decoded.get(request);
  const values = known?.fields === fields ? known.values : decodeRequest(fields, request);
  decoded.set(request, { fields, values });
  return mapValues(values, (value) => (isRecord(value) ? { ...value } : value));
}

/** One client in one run: its data, its memory, and the running of a task's handler. */
export class Participant {
  readonly ledger: Ledger;
  readonly group: string | undefined;
  /** The private state that the last committed round left it with. */
  stateId = '';
  /** As of the round of the latest task, so that a round's tasks all see the same. */
  dataset: Dataset<AnyRows>;
  #round = 0;
  #conformed: { instance: Instance; dataset: Dataset<AnyRows>; data: Client<unknown, Domain>['data'] } | undefined;

  constructor(
    readonly id: string,
    private readonly supply: Supply,
    shelf: Shelf,
    private readonly options: ParticipantOptions = {},
  ) {
    this.ledger = new Ledger(shelf);
    this.group = options.group;
    this.dataset = typeof supply === 'function' ? supply() : supply;
  }

  async perform(instance: Instance, assignment: Assignment, request: Uint8Array, { engine, signal, warn }: Means) {
    const { job, method, routes } = instance;
    const { round, turn, stateId } = assignment;
    const task = method.tasks.find(({ name }) => name === assignment.task);
    const route = routes.get(assignment.task);
    if (!task || !route) throw refuse(`the method has no task "${assignment.task}"`);
    if (route.withheld) throw refuse(`"${task.name}" is withheld under differential privacy`);
    if (round > job.rounds) throw refuse(`the job has no round ${round}`);
    if (assignment.stage) return this.#answerStage(job, route, assignment, request);

    if (round !== this.#round && typeof this.supply === 'function') this.dataset = this.supply(instance);
    this.#round = round;
    const state = await this.ledger.state(stateId);
    const residuals = await this.ledger.residuals(stateId);
    const outgoing = this.options.filter && new Outgoing(this.options.filter, warn);
    const client = {
      id: this.id,
      round,
      group: this.group,
      model: modelOf(instance, this.group),
      data: this.#dataFor(instance),
      warn,
      redact: outgoing?.redact,
      state,
      random: new SeededRandom(job.seed, round, this.id, task.name, turn),
    };
    const values = valuesIn(task.request, request);
    await this.#noticeModel(instance, task, values);
    const outcome = await engine.scope((compute) => task.run(values, { ...client, compute }), signal);
    const allowed = (await outgoing?.reply(task.reply, outcome.reply)) ?? outcome.reply;
    const {
      bytes: reply,
      held,
      residuals: left,
    } = route.send(
      { values: this.options.tamper?.(allowed) ?? allowed, weight: outcome.weight ?? 1 },
      { clipNorm: assignment.clipNorm, residuals: residuals?.[task.name] },
    );
    // One id names all that a client keeps, so when either part changes, the other is carried along.
    const keptState = outcome.state !== undefined || left !== undefined;
    const kept = {
      state: outcome.state === undefined ? state : outcome.state,
      residuals: left ? { ...residuals, [task.name]: left } : residuals,
    };
    if (keptState || held || !this.options.forgetful)
      await this.ledger.record(assignment.id, reply, { kept: keptState ? kept : undefined, held });
    return { reply, keptState };
  }

  /** Takes part in the secure sum of the sites' statistics. */
  async describe(job: Job, own: Described, assignment: Assignment, request: Uint8Array) {
    const { SURVEY, Survey } = await import('../methods/survey/index.js');
    const { task, round, turn, stage } = assignment;
    if (task !== SURVEY.task || round !== SURVEY.round || turn !== SURVEY.turn)
      throw refuse(`"${task}" was asked before the run had a schema`);
    const survey = new Survey(job, own);
    if (stage) return this.#answerStage(job, survey.route, assignment, request);
    const { bytes: reply, held } = survey.route.send({ values: survey.encode(own), weight: 1 }, { clipNorm: 0 });
    await this.ledger.record(assignment.id, reply, { held });
    return { reply, keptState: false };
  }

  /** Takes on the state that the committed rounds ended with, and forgets the rest of them. */
  async settle(instance: Instance | undefined, round: number, stateId: string, open: readonly string[]): Promise<void> {
    const changed = stateId !== this.stateId;
    this.stateId = stateId;
    await this.ledger.settle(round, stateId, open);
    const personal = changed && instance && this.options.watcher && (await this.personalModel(instance));
    if (personal) await this.options.watcher?.('personal', instance, this.group, personal);
  }

  async personalModel({ method }: Instance) {
    const kept = method.personalModel && (await this.ledger.state(this.stateId));
    return kept === undefined ? undefined : method.personalModel?.(kept);
  }

  /** Throws if the data does not fit the run. */
  check(instance: Instance): void {
    const { train } = this.#dataFor(instance);
    const { secureAggregation, dp } = instance.job.privacy;
    if (secureAggregation && !dp && train.size > secureAggregation.maxWeight)
      throw inputError(
        `${this.id} has ${train.size} rows, and privacy.secureAggregation.maxWeight allows ${secureAggregation.maxWeight}.`,
      );
  }

  async #answerStage({ privacy }: Job, { task, masking }: Route, assignment: Assignment, request: Uint8Array) {
    const threats = privacy.secureAggregation;
    if (!masking || !threats) throw refuse(`"${task.name}" has no secure sum`);
    return { reply: await answerStage(this.ledger, { masking, threats }, assignment, request), keptState: false };
  }

  /** A request's field named `weights` is the shared model, if it holds all of one. */
  async #noticeModel(instance: Instance, { request }: Question, values: Values<Fields>): Promise<void> {
    if (!this.options.watcher || !request.weights?.specs) return;
    const sent = partFor(values.weights as Tensors, this.group);
    const specs = modelOf(instance, this.group).tensors;
    if (!Object.keys(specs).every((name) => name in sent)) return;
    await this.options.watcher('shared', instance, this.group, { weights: pickBy(sent, (_, name) => name in specs) });
  }

  #dataFor(instance: Instance): Client<unknown, Domain>['data'] {
    const { dataset } = this;
    if (this.#conformed?.instance !== instance || this.#conformed.dataset !== dataset) {
      const { train, test } = dataset;
      const examples = (rows: AnyRows) => examplesOf(instance, rows, [modelOf(instance, this.group)]);
      this.#conformed = { instance, dataset, data: { train: examples(train), test: test && examples(test) } };
    }
    return this.#conformed.data;
  }
}
