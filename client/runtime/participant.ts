import type { AnyRows, Dataset } from '../../datasets/rows.js';
import type { ClientStatistics } from '../../datasets/statistics.js';
import type { Residuals } from '../../federation/aggregation/compression.js';
import type { ReplyPipeline } from '../../federation/aggregation/reply-pipeline.js';
import type { Client, Domain, TaskSpec } from '../../federation/contract.js';
import { type Fields, type FieldValues, isSummable, refuse } from '../../federation/fields.js';
import type { Job } from '../../federation/job.js';
import { decodeRequest } from '../../federation/wire.js';
import { selectGroupWeights } from '../../jobs/build-model-files.js';
import { encodeExamples, getGroupModel, type MethodInstance } from '../../jobs/instance.js';
import type { Engine, StepProgress } from '../../kernels/engine.js';
import type { ClassifierOptions } from '../../models/classifiers/zoo.js';
import type { Assignment, ClientReport } from '../../protos/messages.js';
import { inputError } from '../../shared/errors.js';
import { isRecord, mapValues, pickBy } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { TextEgressFilter, type TextFilter } from '../policy/text-filter.js';
import { type CarriedState, type KeyValueStore, RoundStore } from '../state/round-store.js';
import { answerSecAggStage } from './secure-aggregation.js';
import type { SiteReporter } from './site-reporter.js';

/**
 * A fixed dataset, or a function for data that grows. Given the run's instance, the function also includes the examples
 * added since its last call that fit the run's schema.
 */
export type DataSource = Dataset<AnyRows> | ((instance?: MethodInstance) => Dataset<AnyRows>);

/** What a task's handler needs from the process that runs it. */
export interface TaskContext {
  readonly engine: Engine;
  readonly signal: AbortSignal;
  /** The part of the request that the process downloads once, if the job has `train.freeze`. */
  readonly frozenTensors?: Uint8Array;
  warn(message: string): void;
  /** `disclosed` is as much of it as the server may know. */
  onProgress?(progress: StepProgress, disclosed: StepProgress | undefined): void;
}

export interface ParticipantOptions {
  readonly group?: string;
  /**
   * Skips saving a reply that comes with no private state and no vector for secure aggregation. Such a reply can be
   * computed again, bit for bit, and for a small task the write costs more than redoing it after a crash.
   */
  readonly skipReplyCache?: boolean;
  readonly filter?: TextFilter;
  /** A deployed site has one. A simulated client has nothing to report, and must fail where a site would make do. */
  readonly reporter?: SiteReporter;
  /** Makes a simulated client faulty. */
  corruptReply?(reply: FieldValues<Fields>): FieldValues<Fields>;
  /**
   * Called with each shared model that the client receives, and with its personal model whenever a round commits one.
   */
  onModel?(
    kind: 'shared' | 'personal',
    instance: MethodInstance,
    group: string | undefined,
    model: { weights: Tensors; model?: ClassifierOptions },
    /** The rounds that the model has been trained for, and the client's data at that time. */
    context: { round: number; data: Dataset<AnyRows> },
  ): Promise<void>;
}

const decodedRequests = new WeakMap<Uint8Array, { fields: Fields; frozen?: Uint8Array; values: FieldValues<Fields> }>();

/**
 * Decodes a request once for all the clients of a process that receive the same download. Only requests of tensors and
 * numbers are cached, because no handler may modify those.
 */
function decodeRequestCached(fields: Fields, request: Uint8Array, frozen?: Uint8Array): FieldValues<Fields> {
  if (!Object.values(fields).every(isSummable)) return decodeRequest(fields, request, frozen);
  const cached = decodedRequests.get(request);
  const values =
    cached?.fields === fields && cached.frozen === frozen ? cached.values : decodeRequest(fields, request, frozen);
  decodedRequests.set(request, { fields, frozen, values });
  return mapValues(values, (value) => (isRecord(value) ? { ...value } : value));
}

/**
 * What the client carries on after a task, or nothing if the task changed none of it. One state id covers the method's
 * state and the compression residuals, so both are saved when either changes.
 */
function updateCarriedState(
  previous: CarriedState,
  taskName: string,
  newState: unknown,
  newResiduals: Residuals | undefined,
): CarriedState | undefined {
  if (newState === undefined && newResiduals === undefined) return undefined;
  return {
    state: newState === undefined ? previous.state : newState,
    residuals: newResiduals ? { ...previous.residuals, [taskName]: newResiduals } : previous.residuals,
  };
}

/** Whether the server sees the client's number of rows, as the weight of its reply. */
const showsRows = ({ task, masking, mechanism }: ReplyPipeline) => task.weightedByRows && !masking && !mechanism;

/** One client in one run. It holds the client's data and private state, and runs the method's task handlers on them. */
export class Participant {
  readonly roundStore: RoundStore;
  readonly group: string | undefined;
  /** Identifies the private state that the last committed round ended with. */
  stateId = '';
  committedRound = 0;
  /** Refreshed once a round, so that all of a round's tasks see the same rows. */
  dataset: Dataset<AnyRows>;
  #round = 0;
  #encodedData:
    | { instance: MethodInstance; dataset: Dataset<AnyRows>; data: Client<unknown, Domain>['data'] }
    | undefined;

  constructor(
    readonly id: string,
    private readonly dataSource: DataSource,
    store: KeyValueStore,
    private readonly options: ParticipantOptions = {},
  ) {
    this.roundStore = new RoundStore(store);
    this.group = options.group;
    this.dataset = typeof dataSource === 'function' ? dataSource() : dataSource;
  }

  async runTask(
    instance: MethodInstance,
    assignment: Assignment,
    request: Uint8Array,
    { engine, signal, frozenTensors, warn, onProgress }: TaskContext,
  ) {
    const { job, tasks, pipelines } = instance;
    const { round, turn, stateId } = assignment;
    const task = tasks.find(({ name }) => name === assignment.task);
    const pipeline = pipelines.get(assignment.task);
    if (!task || !pipeline) throw refuse(`the method has no task "${assignment.task}"`);
    if (pipeline.withheld) throw refuse(`"${task.name}" is withheld under differential privacy`);
    if (round > job.rounds) throw refuse(`the job has no round ${round}`);
    if (assignment.stage) return this.#answerSecAggStage(job, pipeline, assignment, request);

    if (round !== this.#round && typeof this.dataSource === 'function') this.dataset = this.dataSource(instance);
    this.#round = round;
    const state = await this.roundStore.readState(stateId);
    const residuals = await this.roundStore.readResiduals(stateId);
    const egressFilter = this.options.filter && new TextEgressFilter(this.options.filter, warn);
    const client = {
      id: this.id,
      round,
      group: this.group,
      model: getGroupModel(instance, this.group),
      data: this.#encodeData(instance),
      warn,
      redact: egressFilter?.redact,
      state,
      random: new SeededRandom(job.seed, round, this.id, task.name, turn),
    };
    const values = decodeRequestCached(task.request, request, frozenTensors);
    await this.#notifySharedModel(instance, task, values, round);
    const result = await engine.scope(
      (compute) => task.run(values, { ...client, compute }),
      signal,
      (progress) => onProgress?.(progress, this.#discloseProgress(pipeline, progress)),
    );
    const filteredReply = (await egressFilter?.filterReply(task.reply, result.reply)) ?? result.reply;
    const encoded = pipeline.send(
      { values: this.options.corruptReply?.(filteredReply) ?? filteredReply, weight: result.weight ?? 1 },
      { clipNorm: assignment.clipNorm, residuals: residuals?.[task.name] },
    );
    const { bytes: reply, held } = encoded;
    const kept = updateCarriedState({ state, residuals }, task.name, result.state, encoded.residuals);
    if (kept || held || !this.options.skipReplyCache)
      await this.roundStore.saveReply(assignment.id, reply, { kept, held });
    return { reply, keptState: kept !== undefined };
  }

  /** Takes part in the secure aggregation of the sites' data statistics, before round 1. */
  async answerStatistics(job: Job, localStatistics: ClientStatistics, assignment: Assignment, request: Uint8Array) {
    const { STATISTICS_TASK, SecureStatistics } = await import('../../federation/statistics/secure-statistics.js');
    const { task, round, turn, stage } = assignment;
    const secureStatistics = SecureStatistics.forTask(job, localStatistics, task, stage ? undefined : request);
    if (!secureStatistics || round !== STATISTICS_TASK.round || turn !== STATISTICS_TASK.turn)
      throw refuse(`"${task}" was asked before the run had a schema`);
    if (stage) return this.#answerSecAggStage(job, secureStatistics.pipeline, assignment, request);
    const { bytes: reply, held } = secureStatistics.pipeline.send(
      { values: secureStatistics.encode(localStatistics), weight: 1 },
      { clipNorm: 0 },
    );
    await this.roundStore.saveReply(assignment.id, reply, { held });
    return { reply, keptState: false };
  }

  /** Adopts the private state that the committed rounds ended with, and deletes their other files. */
  async applySettlement(
    instance: MethodInstance | undefined,
    round: number,
    stateId: string,
    openAssignmentIds: readonly string[],
  ): Promise<void> {
    const changed = stateId !== this.stateId;
    this.stateId = stateId;
    this.committedRound = round;
    const { reporter } = this.options;
    if (changed && reporter && (await this.roundStore.replaceLostState(stateId))) reporter.noteLostState(round);
    await this.roundStore.prune(round, stateId, openAssignmentIds);
    if (!changed || !instance || !this.options.onModel) return;
    const personal = await this.personalModel(instance);
    if (personal) await this.options.onModel('personal', instance, this.group, personal, { round, data: this.dataset });
  }

  async personalModel({ method }: MethodInstance) {
    const state = method.personalModel && (await this.roundStore.readState(this.stateId));
    return state === undefined ? undefined : method.personalModel?.(state);
  }

  /** What a deployed site declares to the server. Its rows are left out unless a reply's weight would show them anyway. */
  async buildReport(instance: MethodInstance | undefined): Promise<ClientReport | undefined> {
    const { reporter } = this.options;
    if (!reporter) return undefined;
    const rows =
      instance && [...instance.pipelines.values()].some(showsRows) ? this.#encodeData(instance).train.size : 0;
    return reporter.buildReport({ rows, dataGrows: typeof this.dataSource === 'function' });
  }

  /** Throws if the data does not fit the run. */
  assertDataFits(instance: MethodInstance): void {
    const { train } = this.#encodeData(instance);
    const { secureAggregation, dp } = instance.job.privacy;
    if (secureAggregation && !dp && train.size > secureAggregation.maxWeight)
      throw inputError(
        `${this.id} has ${train.size} rows, and privacy.secureAggregation.maxWeight allows ${secureAggregation.maxWeight}.`,
      );
  }

  /** The number of steps gives the rows away, and no reply holds the loss of part of a round. A simulation has no secrets. */
  #discloseProgress(pipeline: ReplyPipeline, progress: StepProgress): StepProgress | undefined {
    if (!this.options.reporter) return progress;
    const { step, steps, computingFeatures } = progress;
    return showsRows(pipeline) ? { step, steps, computingFeatures } : undefined;
  }

  async #answerSecAggStage(
    { privacy }: Job,
    { task, masking }: ReplyPipeline,
    assignment: Assignment,
    request: Uint8Array,
  ) {
    const threats = privacy.secureAggregation;
    if (!masking || !threats) throw refuse(`"${task.name}" has no secure sum`);
    return {
      reply: await answerSecAggStage(this.roundStore, { masking, threats }, assignment, request),
      keptState: false,
    };
  }

  /** Calls `onModel` if the request has a `weights` field with every tensor of the model. */
  async #notifySharedModel(
    instance: MethodInstance,
    { request, release }: TaskSpec,
    values: FieldValues<Fields>,
    openRound: number,
  ): Promise<void> {
    if (!this.options.onModel || !request.weights?.specs) return;
    const groupWeights = selectGroupWeights(values.weights as Tensors, this.group);
    const specs = getGroupModel(instance, this.group).tensors;
    if (!Object.keys(specs).every((name) => name in groupWeights)) return;
    const weights = pickBy(groupWeights, (_, name) => name in specs);
    // A round trains the model of the round before, and then has its own scored.
    const round = release === 'scores' ? openRound : openRound - 1;
    await this.options.onModel('shared', instance, this.group, { weights }, { round, data: this.dataset });
  }

  #encodeData(instance: MethodInstance): Client<unknown, Domain>['data'] {
    const { dataset } = this;
    if (this.#encodedData?.instance !== instance || this.#encodedData.dataset !== dataset) {
      if (!this.#encodedData) this.options.reporter?.warnOfUnusedData(dataset, instance);
      const { train, test, validation } = this.options.reporter?.dropUnknownLabels(dataset, instance) ?? dataset;
      const encode = (rows: AnyRows) => encodeExamples(instance, rows, [getGroupModel(instance, this.group)]);
      const data = { train: encode(train), test: test && encode(test), validation: validation && encode(validation) };
      this.#encodedData = { instance, dataset, data };
    }
    return this.#encodedData.data;
  }
}
