import type { DataFile } from '../datasets/data-file.js';
import type { FeatureLayout } from '../datasets/example-collector.js';
import type { Score } from '../datasets/metrics.js';
import type { AnyRows, Dataset } from '../datasets/rows.js';
import type { ClientStatistics, DataDescription } from '../datasets/statistics.js';
import type { TextRecord } from '../datasets/text-records.js';
import type { Domain, ExtensionDefinition, MethodDefinition, Plugin, Setup, Task } from '../federation/contract.js';
import type { Job } from '../federation/job.js';
import type { DpSgdPlan } from '../federation/privacy/dp-sgd.js';
import type { Compute } from '../kernels/engine.js';
import type { ModelDefinition } from '../models/classifiers/custom-model.js';
import type { PredictorMethod } from '../models/classifiers/predictor.js';
import type { LanguageCheckpoint } from '../models/language/checkpoint.js';
import type { EncoderCheckpoint } from '../models/pretrained/encoder.js';
import type { LoadedRankerAssets, RankerDefinition } from '../models/ranking/ranker.js';
import type { FitOptions, FitResult, WeightPenalty } from '../models/training/learner.js';
import type { Asset } from '../shared/assets.js';
import type { SeededRandom } from '../shared/random/seeded.js';
import type { Tensors } from '../shared/tensor/tensor.js';
import type { ModelEvaluator, SharedEvaluation } from './evaluation-task.js';
import type { ModelFiles, TrainedWeights } from './model-file.js';
import type { EncoderHost } from './ranking/assets.js';
import type { StoredModel } from './stored-model.js';

export type DomainKind = Domain['model']['kind'];

/** A job with every default filled in, and the code that it names. */
export interface ResolvedJob extends Pick<Setup, 'job' | 'verifier' | 'loss'> {
  readonly definition: MethodDefinition;
  readonly extensions: readonly ExtensionDefinition[];
  /** The plugins' classifiers that the job names. */
  readonly pluginModels: readonly ModelDefinition[];
  /** If the job evaluates a model that another method defines: that method. */
  readonly predictorMethod?: PredictorMethod;
  /** If the job's model is a ranking model. */
  readonly ranker?: RankerDefinition;
  /** The plugins that the job was resolved with. */
  readonly plugins: readonly Plugin[];
  /** The same job without the revised defaults, if it got any unasked. A run that began without them goes on as this one. */
  readonly withFirstDefaults?: ResolvedJob;
}

/** What a job's models need beside their weights. The server reads it once, and each client downloads it once. */
export interface JobAssets {
  /** The checkpoints that language models start from, under the keys that `listModels` gives. */
  readonly checkpoints?: ReadonlyMap<string, LanguageCheckpoint>;
  /** Those of pretrained encoders, under the same keys. */
  readonly encoders?: ReadonlyMap<string, EncoderCheckpoint>;
  /** The method that defines the saved model that a job evaluates. Only the model's file names it. */
  readonly predictorMethod?: PredictorMethod;
  readonly publicPool?: readonly TextRecord[];
  readonly rankerAssets?: LoadedRankerAssets;
}

/** The assets that the server offers, as its `GetJob` call describes them. */
export interface AssetOffer {
  /** Each checkpoint's manifest, as JSON. */
  readonly manifests: Readonly<Record<string, string>>;
  /** The digest and size of the public pool, or of a ranking model's catalogue, as JSON. */
  readonly poolJson: string;
}

export interface AssetDownloader extends EncoderHost {
  /** Brings an asset into `assets` unless it is there. `what` names it in messages. */
  download(asset: Asset, what: string): Promise<void>;
  /** As `download`, for weights that are not read before the first task. A client may first decide whether to take part. */
  downloadLater?(asset: Asset, what: string): Promise<void>;
  /** Downloads an asset that is described in JSON, and returns its content. */
  read(assetJson: string, what: string): Promise<Uint8Array>;
}

/** The least memory in which a process can do some work. */
export interface MemoryNeed {
  readonly bytes: number;
  /** Throws, with the size that is needed, if the budget is below it. With no budget, anything passes. */
  check(memoryBytes: number | undefined): void;
}

/** Fields of a record that are no part of the model's input. */
export interface RecordFields {
  /** The field that a simulation splits by. */
  readonly groupBy?: string;
  /** Whether text records are read with the field that `data.label` names. */
  readonly withLabels?: boolean;
}

/** The run that an app's new examples must fit. */
export interface RunningJob<D extends Domain = Domain> {
  readonly schema: D['schema'];
  /** Throws unless the run's model and method can take these rows. */
  checkRows(rows: AnyRows): void;
}

/** An app's examples, which grow while it runs. */
export interface ExampleBuffer<D extends Domain = Domain, Rows extends AnyRows = AnyRows> {
  /** Whether new examples are checked together, because one's validity depends on the others. */
  readonly checksTogether: boolean;
  /** Adds the examples at these positions of the app's list, or throws and adds none. */
  add(positions: readonly number[], run?: RunningJob<D>): void;
  /** The rows so far. Later examples do not change what this returns. */
  snapshot(): Rows;
}

/** Rows that a simulation is about to split among its clients. */
export interface Partitioner<Rows extends AnyRows = AnyRows> {
  /** The values of the column to split by, if the job has one. */
  readonly groups?: readonly string[];
  split(clientCount: number): Rows[];
}

/**
 * All that depends on the kind of model, as far as a browser can run it. `NodeDomainAdapter` has the part that reads files.
 * A run gives an adapter only models, rows and schemas of its own kind.
 */
export interface DomainAdapter<D extends Domain = Domain, Rows extends AnyRows = AnyRows> {
  readonly kind: DomainKind;
  /** For messages, such as "a classifier". */
  readonly noun: string;
  /** Completes the message that a method needs this kind of model, if naming the models helps. */
  readonly modelNames?: string;
  /** Whether sites run the model with code of their own. The method is then on the server alone, and Covey reads no data. */
  readonly isRunBySites?: boolean;
  /** Whether one training step can take so long that it needs a thread of its own, and a lost reply is worth storing. */
  readonly hasLongSteps: boolean;
  /** Throws if the job has a key that this kind cannot use. */
  checkJob(job: Job): void;
  /** Throws if this kind's clients cannot run one of the method's tasks. */
  checkTasks?(job: Job, tasks: readonly Task[]): void;

  /** The schema, if it does not depend on the clients' data. Otherwise they agree on one before round 1. */
  readonly fixedSchema?: D['schema'];
  /** The schema that one client's data suggests, for sizing a model before the clients have agreed. */
  estimateSchema(job: Job, data: Dataset<Rows>): D['schema'];
  /** What one client contributes to the schema, if the clients have to agree on one. */
  computeStatistics?(job: Job, data: Dataset<Rows>): ClientStatistics;
  /** The statistics that these clients would pool, with the classes of the rows that none of them has. */
  poolStatistics?(job: Job, clients: readonly Dataset<Rows>[], whole: Dataset<Rows>): ClientStatistics;
  /** Why a client that describes its data so cannot join a run with this schema. */
  findMismatch?(
    description: DataDescription,
    schema: D['schema'],
    client: { skipsUnknownLabels: boolean },
  ): string | undefined;
  /** What the owner of some data should know of how the job uses it. A simulation's owner also sees the server's warnings. */
  listColumnWarnings?(job: Job, data: Dataset<Rows>, owner: 'site' | 'simulation'): string[];
  /** The distinct labels that a model of this schema has no output for. */
  findUnknownLabels?(labels: readonly string[], schema: D['schema']): string[];
  /** Such as "3 classes of quality". */
  describeTask?(schema: D['schema']): string;

  readFile(file: DataFile, job: Job, fields?: RecordFields): Promise<Rows>;
  bufferExamples(examples: readonly unknown[], source: string, job: Job, layout: FeatureLayout): ExampleBuffer<D, Rows>;
  /** Whether the same files can be read as a table or as images, which `covey stats` needs. */
  readonly readsAsTable: boolean;
  /** Whether each record says by itself if it is for training or testing, so that no rows are held out. */
  readonly hasOwnSplits: boolean;
  /** Decides which of a simulation's rows train, which test, and which are left over. */
  splitRows(job: Job, data: Dataset<Rows>): Dataset<Rows> & { spare: Rows };
  createPartitioner(job: Job, rows: Rows): Partitioner<Rows>;
  countTrainingRows(rows: Rows): number;
  encodeRows(rows: Rows, setup: Setup<unknown, D>): D['data'];
  /** Whether `score` gives an accuracy on data of this schema. */
  hasAccuracy(schema: D['schema']): boolean;
  /** The metrics that such a model is judged by, best first, where their names alone would suggest another. */
  readonly headlineMetrics?: readonly string[];
  /** Draws `count` examples with replacement, if they are independent of each other. */
  sampleExamples?(data: D['data'], count: number, random: SeededRandom): Domain['data'];

  /** Downloads what a client needs to build the job's models. `groups` are those of the clients in this process. */
  fetchAssets(
    job: Job,
    offer: AssetOffer,
    groups: readonly (string | undefined)[],
    downloader: AssetDownloader,
  ): Promise<JobAssets>;
  /** `key` is the model's key in `listModels`. */
  buildModel(
    key: string,
    options: Job['model'],
    context: { resolved: ResolvedJob; schema: D['schema']; assets: JobAssets },
  ): D['model'];
  /** The weights that a run starts from, unless the job names a file of them. */
  initialWeights(job: Job, model: D['model']): Tensors | Promise<Tensors>;

  /** What the model will pass over in these rows. It is for whoever holds them, and is never sent. */
  listDataWarnings?(rows: Rows, model: D['model'], schema?: D['schema']): string[];
  /** Throws unless the model can be trained and scored on this data. */
  checkData(data: D['data'], model: D['model']): void;
  /** What it takes to score these rows, or to train on them. Models of a kind that has no estimate are never refused. */
  estimateMemory?(model: D['model'], rows: Rows, trains: boolean): Promise<MemoryNeed>;
  /** Whether later rounds need the weights with which earlier stages ended. By default they do not. */
  trainsInStages?(model: D['model']): boolean;
  /** If this kind has DP-SGD: examples that cannot be read, and that `fit` trains on by this plan. `warn` tells the site. */
  sealExamples?(data: D['data'], plan: DpSgdPlan, warn: (message: string) => void): D['data'];
  /** One round of supervised training. */
  fit(
    compute: Compute,
    model: D['model'],
    data: D['data'],
    options: FitOptions & WeightPenalty,
    context: { setup: Setup<unknown, Domain>; round: number },
  ): Promise<FitResult>;
  score(compute: Compute, model: D['model'], weights: Tensors, data: D['data']): Promise<Score>;
  /** If the model has metrics of its own. Otherwise it is evaluated by `score`. */
  createEvaluator?(model: D['model']): ModelEvaluator<D>;
  /** If the clients choose their metrics themselves. It takes the place of `createEvaluator`. */
  createSharedEvaluation?(model: D['model']): SharedEvaluation;

  /** The model as one safetensors file, which is also how the server sends it at the end of a run. */
  encodeModel(trained: TrainedWeights, setup: Setup<unknown, D>): Uint8Array;
  /** Reads the weights back from that file. `source` names it in errors. */
  decodeWeights(bytes: Uint8Array, source: string): Tensors;
  /** If the model is saved as a folder, and not as that one file. */
  encodeFolder?(model: D['model'], weights: Tensors, setup: Setup<unknown, D>): ModelFiles | undefined;
  /** The form in which the SDK keeps the model. */
  toStoredModel(model: D['model'], trained: TrainedWeights, setup: Setup<unknown, D>): StoredModel;
}
