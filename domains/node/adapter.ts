import type { NamedBytes } from '../../datasets/data-file.js';
import type { LoadedDataset } from '../../datasets/node/load.js';
import type { TextSource } from '../../datasets/node/load-texts.js';
import type { AnyRows, Dataset } from '../../datasets/rows.js';
import type { ClientStatistics } from '../../datasets/statistics.js';
import type { Domain } from '../../federation/contract.js';
import type { Job } from '../../federation/job.js';
import type { Engine } from '../../kernels/engine.js';
import type { MethodFinder } from '../../models/classifiers/predictor.js';
import type { RankerDefinition } from '../../models/ranking/ranker.js';
import type { Asset, OfferedAsset, TransferEvent } from '../../shared/assets.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import type { JobAssets, RecordFields, ResolvedJob } from '../adapter.js';
import type { CompletionOptions } from '../language/completion.js';

/** What the caller lends to an import, which may download or train a model. */
export interface ImportHost {
  /** Is called only if something has to be pretrained. `what` names it, such as by its key in the job. */
  openEngine(what?: string): Promise<Engine>;
  onTransfer?(event: TransferEvent): void;
  /** The day that a chat template takes for today, as YYYY-MM-DD. By default it is today. */
  readonly date?: string;
}

export interface ImportOptions<Rows extends AnyRows = AnyRows> extends ImportHost {
  readonly findMethod: MethodFinder;
  /** Reads a path, a generator or a plugin's data source. `random` is for a generator. */
  loadData(source: TextSource, random: SeededRandom): Promise<LoadedDataset<Rows>>;
}

/** The data that the server knows of before any client has joined. */
export interface ServerData<Rows extends AnyRows = AnyRows> {
  /** From `server.data`. */
  readonly own?: Dataset<Rows>;
  readonly test?: Rows;
  /** In a simulation, the statistics of the clients' data. */
  readonly clientStatistics?: ClientStatistics;
}

/** What the server has read for a job's models. */
export interface ImportedInputs<D extends Domain = Domain, Rows extends AnyRows = AnyRows> {
  /** With anything that the files have added to it, such as an ONNX model's graph. */
  readonly job: Job;
  /** For the operator. */
  readonly notes?: readonly string[];
  /** If it is known before any client has joined. */
  readonly schema?: D['schema'];
  /** Otherwise, if any schema shows whether the method suits the job: one to check that with. */
  readonly standInSchema?: D['schema'];
  readonly assets: JobAssets;
  readonly publicRows?: Rows;
  /** The asset that every client downloads whole: the public pool, or a ranking model's catalogue. */
  readonly sharedAsset?: Asset;
  /** The other assets that clients may download. */
  readonly downloads?: readonly OfferedAsset[];
  /** Of each input, by its name in messages. A run folder stores these, names included. */
  readonly digests: Readonly<Record<string, string>>;
  /** The day that chat templates take for today, if any asks. A resumed run must import with the same. */
  readonly date?: string;
  /** Throws if the job does not suit the run's schema. A client cannot tell before it has that. */
  checkSchema?(schema: D['schema']): void;
  /** The weights to start from, if the job names a file of them. Throws unless they fit the model. */
  readWeights?(model: D['model']): Tensors;
}

/** What a preview sizes the model by: what a simulation would know, or the path of a site's data. */
export interface PreviewData<Rows extends AnyRows = AnyRows> extends Omit<ServerData<Rows>, 'own'> {
  readonly path?: string;
}

/** Enough to build a job's method and look at it. */
export interface PreviewInputs<D extends Domain = Domain> extends Pick<ImportedInputs, 'job' | 'assets'> {
  readonly schema: D['schema'];
  /** Whether the schema is a stand-in, because no data was at hand. */
  readonly standIn?: boolean;
  /** What to tell the user of that stand-in, if it is not for want of data. */
  readonly standInNote?: string;
}

export interface OpenModelOptions {
  /** Where the model's text encoder is, if it is neither in the cache nor on the Hugging Face Hub. */
  readonly encoder?: string;
  /** For a model that its method defines. */
  readonly findMethod?: MethodFinder;
  findRanker(name: string): Promise<RankerDefinition | undefined>;
  onTransfer?(event: TransferEvent): void;
}

/** The options of `covey predict`. One of `data`, `prompt` and `query` is given. */
export interface PredictRequest extends OpenModelOptions, CompletionOptions {
  /** A path, or a data source's records as a JSONL file. */
  readonly data?: string | NamedBytes;
  readonly prompt?: string;
  /** One record, as YAML. */
  readonly query?: string;
  /** The documents to search, or the facts that are known, in the same form as `data`. */
  readonly context?: string | NamedBytes;
  /** The length of each ranked list. */
  readonly top: number;
  /** Whether a classifier also gives the probability of each class. */
  readonly probabilities?: boolean;
  /** The folder for a segmentation's masks. */
  readonly out?: string;
}

export interface PredictResult {
  /** One for each input. */
  readonly predictions: readonly object[];
  /** The same as CSV, or the bare answer to a single prompt. */
  readonly text: string;
  /** What was left out when the inputs were read. */
  readonly warnings?: readonly string[];
}

export interface OnnxExport {
  readonly bytes: Uint8Array;
  /** The saved model's own file. */
  readonly sourcePath: string;
  /** For messages: what the ONNX model takes. */
  readonly inputs: {
    readonly shape: readonly number[];
    readonly kind: string;
    readonly columns: readonly { name: string; type: string }[];
    /** Of a text encoder, which takes token ids. */
    readonly maxTokens?: number;
  };
  readonly outputNames: readonly string[];
}

export interface MergedExport {
  readonly path: string;
  /** The size of its weights. */
  readonly bytes: number;
  /** The type that the base model's weights were expanded from, if they were quantised. */
  readonly quantize?: string;
  /** What loads it, if it is an encoder. */
  readonly library?: string;
  /** What its user must know. */
  readonly notes?: readonly string[];
}

/** All that depends on the kind of model and needs Node's files. `DomainAdapter` has the rest. */
export interface NodeDomainAdapter<D extends Domain = Domain, Rows extends AnyRows = AnyRows> {
  loadData(job: Job, source: TextSource, random: SeededRandom, fields?: RecordFields): Promise<LoadedDataset<Rows>>;
  /** Reads every file that the job's models need, and pretrains what the cache lacks. */
  importInputs(
    resolved: ResolvedJob,
    data: ServerData<Rows>,
    options: ImportOptions<Rows>,
  ): Promise<ImportedInputs<D, Rows>>;
  /** A cheaper `importInputs`, for `covey explain`. */
  importPreview(
    resolved: ResolvedJob,
    data: PreviewData<Rows>,
    options: ImportOptions<Rows>,
  ): Promise<PreviewInputs<D>>;

  /** Whether a file or folder holds a saved model of this kind. Classifiers take whatever is left, and have no test. */
  isSavedModel?(path: string): Promise<boolean>;
  /** Whether `predict` uses a request's `query` and `context`. */
  readonly takesQueries: boolean;
  predict(engine: Engine, modelPath: string, request: PredictRequest): Promise<PredictResult>;
  /** Throws, and says why, if models of this kind have no ONNX form. */
  exportOnnx(modelPath: string, findMethod?: MethodFinder): Promise<OnnxExport>;
  /** Writes a folder with the model's checkpoint and what trained joined into one, if this kind has checkpoints. */
  exportMerged?(
    modelPath: string,
    options: { out?: string } & Pick<OpenModelOptions, 'onTransfer' | 'findMethod'>,
  ): Promise<MergedExport>;
}
