import type * as z from 'zod';
import type { DataSourceDefinition } from '../datasets/data-source.js';
import type { Examples } from '../datasets/encoding.js';
import type { JobLoss, LossDefinition } from '../datasets/objectives/loss.js';
import type { ScoreTables } from '../datasets/objectives/test-sums.js';
import type { RankingExamples, RankingSchema } from '../datasets/ranking/dataset.js';
import type { DataSchema } from '../datasets/schema.js';
import type { TextExamples, TextRecord, TextSchema } from '../datasets/text-records.js';
import type { Verifier } from '../datasets/verifiers/verifiers.js';
import type { Compute } from '../kernels/engine.js';
import type { ModelDefinition } from '../models/classifiers/custom-model.js';
import type { ModelTable, Predictor } from '../models/classifiers/predictor.js';
import type { Classifier, ClassifierOptions } from '../models/classifiers/zoo.js';
import type { ExternalModel, ExternalSchema } from '../models/external/model.js';
import type { LanguageModel } from '../models/language/model.js';
import type { Ranker, RankerDefinition } from '../models/ranking/ranker.js';
import type { SeededRandom } from '../shared/random/seeded.js';
import type { RevisesDefaults } from '../shared/settings.js';
import type { Tensors } from '../shared/tensor/tensor.js';
import type { Fields, FieldValues, SummableFields } from './fields.js';
import type { Job } from './job.js';
import type { Reply } from './wire.js';

/** Numbers by name. Fractions, such as accuracy, lie in 0..1. */
export type Metrics = Readonly<Record<string, number>>;

/** The results of a round that are more than one number each. */
export interface RoundTables extends ScoreTables {
  readonly statistics?: readonly ModelTable[];
}

export interface Classification {
  readonly model: Classifier;
  readonly data: Examples;
  readonly schema: DataSchema;
}

export interface Language {
  readonly model: LanguageModel;
  readonly data: TextExamples;
  readonly schema: TextSchema;
}

/** A client's records of every split are in `data.train`, and it has no `data.test`. */
export interface Ranking {
  readonly model: Ranker;
  readonly data: RankingExamples;
  readonly schema: RankingSchema;
}

/** Sites train it with code of their own, so Covey has none of its data. */
export interface External {
  readonly model: ExternalModel;
  readonly data: never;
  readonly schema: ExternalSchema;
}

/** A kind of model, with the data that it takes. All of a job's models are of one kind. */
export type Domain = Classification | Language | Ranking | External;

interface DomainsByKind {
  classifier: Classification;
  language: Language;
  ranking: Ranking;
  external: External;
  any: Domain;
}

/** What a task's handler has to work with. */
export interface Client<State, D extends Domain = Classification> {
  readonly id: string;
  /** If the job has groups. */
  readonly group?: string;
  /** Numbered from 1. */
  readonly round: number;
  /** The job's model, or that of this client's group. */
  readonly model: D['model'];
  /** A task that releases `scores` is also run with the `validation` rows as `test`, so a method need not read them. */
  readonly data: { readonly train: D['data']; readonly test?: D['data']; readonly validation?: D['data'] };
  /** What this client kept from its last accepted reply; nothing before its first. */
  readonly state: State | undefined;
  /** Keyed by seed, round, client and task. */
  readonly random: SeededRandom;
  readonly compute: Compute;
  /**
   * If the site's policy filters outgoing text: each text as it may leave, or `null`. The runtime filters every field of text
   * anyway, so call this only where more depends on what is sent.
   */
  redact?(texts: readonly string[]): Promise<(string | null)[]>;
  /** Tells the client's operator, and nobody else. */
  warn(message: string): void;
}

export interface TaskResult<F extends Fields, State> {
  readonly reply: FieldValues<F>;
  /** How much the reply counts in a mean. 1 by default. */
  readonly weight?: number;
  /** Plain data to keep. It never leaves the client, and takes effect only if the round accepts the reply. */
  readonly state?: State;
}

/** A task as the server sees it: its name and fields, without its handler. */
export interface TaskSpec<Request extends Fields = Fields, Response extends Fields = Fields> {
  readonly name: string;
  readonly request: Request;
  readonly reply: Response;
  /**
   * How the server may receive the replies, which decides what can protect them. By default it is `sum` if they can be
   * summed.
   * - `sum`: only through `sum` or `mean`. Secure aggregation, differential privacy, robust rules and compression all apply.
   * - `each`: through `collect`.
   * - `buffer`: through `buffer`. Compression applies.
   * - `scores`: numbers that only get reported. Secure aggregation allows only their sum, and differential privacy nothing.
   */
  readonly release?: 'sum' | 'each' | 'buffer' | 'scores';
  /** A reply's weight is the client's number of training rows, so the server holds it to the rows that the client declared. */
  readonly weightedByRows?: boolean;
  /** Whole sentences that tell a site what its replies give away. `covey explain` and the request for consent show them. */
  readonly reveals?: string;
  /** Of a pooled task: the task that an older client is asked in its place. Its reply is a part of this one's. */
  readonly plainTask?: string;
}

/** Something that the server can ask of a client. */
export interface Task<
  Request extends Fields = Fields,
  Response extends Fields = Fields,
  State = unknown,
  D extends Domain = Domain,
> extends TaskSpec<Request, Response> {
  run(request: FieldValues<Request>, client: Client<State, D>): Promise<TaskResult<Response, State>>;
  /**
   * The task is asked once a round, and uses the client's data only in one call of `fitLocal` or `fitClassifier`. DP-SGD can
   * then cover it. Under `privacy.dp.unit` any other use of the data throws, and the server gets no `metric` fields.
   */
  readonly trainsOnly?: boolean;
  /** Set by `sharedEvaluation`: the same task with sums over the test rows in its reply, which a run adds to its tasks. */
  createPooledTask?(setup: Setup<unknown, Domain>): Task;
}

/** Declares a task. To type the client's state, annotate the handler's second parameter: `client: Client<State>`. */
export const task = <
  Request extends Fields,
  Response extends Fields,
  State = unknown,
  D extends Domain = Classification,
>(
  declaration: Task<Request, Response, State, D>,
) => declaration;

/** The same request for everyone, or one for each client. */
export type RequestSource<F extends Fields> = FieldValues<F> | ((client: string) => FieldValues<F>);

export interface RequestOptions<F extends Fields = Fields> {
  /** Only these members of the cohort. */
  readonly among?: readonly string[];
  /** For what the reply's fields cannot say. To refuse a reply, throw `refuse(why)`. */
  check?(reply: FieldValues<F>, client: string): void;
}

/** Replies in the order of their clients' ids. They wait on disk, and each pass over them holds one in memory at a time. */
export interface Collected<F extends Fields> extends AsyncIterable<Reply<F> & { readonly client: string }> {
  readonly clients: readonly string[];
}

export interface BufferOptions {
  /** How many replies to wait for. */
  readonly size: number;
  /** An assignment that is older than this many rounds is withdrawn. */
  readonly maxStaleness: number;
}

/** `staleness` is the number of rounds since the client was asked. */
export type Buffered<F extends Fields> = AsyncIterable<
  Reply<F> & { readonly client: string; readonly staleness: number }
>;

/** The server's side of one round. Await each task before sending the next. */
export interface Federation<D extends Domain = Classification> {
  /** Numbered from 1. */
  readonly round: number;
  /** The round's members in id order, less those that missed one of its tasks or were refused. */
  readonly cohort: readonly string[];
  /** How many clients have ever joined the run. An endless run forgets those that keep no state and have long gone. */
  readonly population: number;
  /** The server's own test data, if it has any. */
  readonly test?: D['data'];
  /** The job's pool of records that everyone may see. */
  readonly public?: TextExamples;
  /** Keyed by seed and round. */
  readonly random: SeededRandom;
  readonly compute: Compute;
  /** What the job's privacy lets the server learn of a task that releases `scores`. */
  readonly scores: 'each' | 'sum' | 'none';
  /** The sizes of the round's requests and accepted replies so far. */
  readonly traffic: { readonly bytesDown: number; readonly bytesUp: number };

  /** The weighted mean of the replies, folded as they arrive. A tensor that some left out is averaged over the rest. */
  mean<Q extends Fields, R extends SummableFields>(
    task: TaskSpec<Q, R>,
    request: RequestSource<Q>,
    options?: RequestOptions<R>,
  ): Promise<FieldValues<R>>;
  /** The sum of the replies, each times its weight. */
  sum<Q extends Fields, R extends SummableFields>(
    task: TaskSpec<Q, R>,
    request: RequestSource<Q>,
    options?: RequestOptions<R>,
  ): Promise<FieldValues<R>>;
  /** Each reply on its own. They can be read until the round ends. */
  collect<Q extends Fields, R extends Fields>(
    task: TaskSpec<Q, R>,
    request: RequestSource<Q>,
    options?: RequestOptions<R>,
  ): Promise<Collected<R>>;
  /**
   * Sends the request to clients that are idle, and gives the next replies, whichever round asked for them. Slower
   * clients work on into later rounds. Those that replied become the cohort.
   */
  buffer<Q extends Fields, R extends Fields>(
    task: TaskSpec<Q, R>,
    request: FieldValues<Q>,
    options: BufferOptions,
  ): Promise<Buffered<R>>;

  /** The group of a member of the cohort, if the job has groups. */
  groupOf(client: string): string | undefined;
  /** Tells the server's operator. */
  warn(message: string): void;
  /** Adds to the round's metrics, or to those of one client. */
  report(metrics: Metrics, client?: string): void;
  /** Sets the round's confusion matrix and calibration table, or the tables that `covey stats` shows. */
  reportTables?(tables: RoundTables): void;
  /** For `sharedEvaluation`: a task's pooled form, and whether that can be the next task that the cohort is asked. */
  getPooledTask?<Pooled extends Task>(task: {
    createPooledTask(setup: Setup<unknown, Domain>): Pooled;
  }): Promise<{ task: Pooled; canBeAsked: boolean }>;
}

/** Both halves of a method. It keeps nothing in variables: state goes in and comes out, so that any run can resume. */
export interface Method<State = unknown, ClientState = unknown, D extends Domain = Classification> {
  readonly tasks: readonly Task[];
  /**
   * Throws if a model cannot be trained or scored on this data. It sees each client's, and the server's, before round
   * 1.
   */
  checkData?(data: D['data'], model: D['model']): void;
  /** `weights` are the model's starting weights: from the job's file, or else drawn from its seed. */
  initial(start: { weights: Tensors; random: SeededRandom }): State | Promise<State>;
  round(state: State, federation: Federation<D>): Promise<State>;
  /** Reports on the state that a round ended with. It must change nothing, since the job decides how often it runs. */
  evaluate?(state: State, federation: Federation<D>): Promise<void>;
  /** The shared model, if there is one. Where each group has its own, their tensors' names start with `groupPrefix`. */
  model?(state: State): Tensors;
  /** The weights of the job's `server.model`. They are saved on the server, and never sent. */
  serverModel?(state: State): Tensors;
  /** What clients keep only serves a round's later tasks, so a simulation's `modelSha256` leaves it out. */
  readonly hasTemporaryClientState?: boolean;
  /** The model that one client ends with, if it has its own. `model` is needed only if it is not the job's. */
  personalModel?(clientState: ClientState): { weights: Tensors; model?: ClassifierOptions };
}

export const groupPrefix = (group: string | undefined) => (group === undefined ? '' : `${group}/`);

/** The server and every client build the method from the same setup. */
export interface Setup<Options = unknown, D extends Domain = Classification> {
  readonly job: Job;
  readonly options: Options;
  readonly schema: D['schema'];
  readonly model: D['model'];
  /** The model of each group of clients, by the group's name. */
  readonly groups: ReadonlyMap<string, D['model']>;
  readonly verifier: Verifier;
  /** What the method `needs`. A client has only the tokenizer and the shape of the server's model. */
  readonly serverModel?: LanguageModel;
  readonly models: Readonly<Record<string, LanguageModel>>;
  readonly pool?: readonly TextRecord[];
  /** The loss that the job's `train.loss` names, with its options. */
  readonly loss?: JobLoss;
  /** The extensions that the job switches on. `createExtensionHooks` builds them. */
  readonly extensions?: readonly ExtensionDefinition[];
}

/** What a job must name for a method of language models. Any of it that the method does not need is left unread. */
export interface MethodNeeds {
  readonly serverModel?: boolean;
  /** Keys of the job's `models`. */
  readonly models?: readonly string[] | ((options: Readonly<Record<string, unknown>>) => readonly string[]);
  /** The whole `public` pool on every client, answers included. It is fetched once. */
  readonly pool?: boolean;
}

export interface MethodDefinition<
  Options extends z.ZodObject = z.ZodObject,
  State = unknown,
  ClientState = unknown,
  Kind extends keyof DomainsByKind = keyof DomainsByKind,
> extends RevisesDefaults {
  readonly name: string;
  /** Raise it when tasks or state change in a way that older clients or checkpoints cannot follow. */
  readonly version: number;
  readonly summary: string;
  /** The kind of model. By default, classifiers. */
  readonly trains?: Kind;
  /** The name of the one model that it is made for. A job may then leave that out. */
  readonly model?: string;
  /** The keys that a job may give beside the name. Use a strict object with defaults. */
  readonly options: Options;
  /** It trains on all the data in one place, so a simulation gives it a single client. */
  readonly pooled?: boolean;
  /** Its clients may have different models. Other methods refuse a job with groups. */
  readonly mixesModels?: boolean;
  /** It trains nothing, and so runs for one round. */
  readonly analytic?: boolean;
  /** It trains on times to an event, and so needs `data.time` and `data.event`. Other methods refuse those. */
  readonly fitsCensoredLabels?: boolean;
  readonly needs?: MethodNeeds;
  /** The method takes every extension of this point as an option. */
  readonly extensionPoint?: ExtensionPoint;
  /** Defaults of its own for the job's `rounds` and for keys of its `data`. */
  jobDefaults?(options: z.output<Options>): { rounds?: number; data?: Readonly<Record<string, unknown>> };
  /** Defaults of its own for the job's `train` keys. */
  training?(options: z.output<Options>): Readonly<Record<string, unknown>>;
  /** A model of the method's own that is no neural network, such as trees. It takes the place of the job's `model`. */
  predictor?(setup: { options: z.output<Options>; schema: DataSchema }): Predictor;
  create(setup: Setup<z.output<Options>, DomainsByKind[Kind]>): Method<State, ClientState, DomainsByKind[Kind]>;
}

export const defineMethod = <
  Options extends z.ZodObject,
  State,
  ClientState,
  Kind extends keyof DomainsByKind = 'classifier',
>(
  definition: MethodDefinition<Options, State, ClientState, Kind>,
) => definition;

/** A place where extensions change how a family of methods works, such as the RL loop. `Hook` is what each one supplies. */
export interface ExtensionPoint<Hook = unknown> {
  readonly name: string;
  /** The options that all of the family's methods share. In a resolved job, the extensions' keys follow these. */
  readonly options: z.ZodObject;
  /** Never set. It only carries the type. */
  readonly hook?: Hook;
}

/** An option that every method with the same `extensionPoint` gains. A job switches it on with `method: { NAME: true }`. */
export interface ExtensionDefinition<Options = unknown, Hook = unknown> extends RevisesDefaults {
  /** Its key among the method's options. */
  readonly name: string;
  readonly extends: ExtensionPoint<Hook>;
  /** The keys that a job may give in place of `true`. Use a strict object with defaults. */
  readonly options: z.ZodType<Options>;
  readonly needs?: {
    /** Keys of the job's `models`. */
    readonly models?: readonly string[];
    /** Text records are read with the field that `data.label` names. */
    readonly labels?: boolean;
  };
  create(options: Options, setup: Setup<unknown, Domain>): Hook;
}

/** Declares an extension, for a plugin to export. */
export const defineExtension = <Options, Hook>(definition: ExtensionDefinition<Options, Hook>) => definition;

/** The hooks of the extensions that the job switches on: the built-in ones first, and then those of plugins. */
export const createExtensionHooks = <Hook>(setup: Setup<unknown, Domain>, point: ExtensionPoint<Hook>): Hook[] =>
  (setup.extensions ?? [])
    .filter((extension) => extension.extends.name === point.name)
    .map((extension) => extension.create(setup.job.method[extension.name], setup) as Hook);

/** Each kind of thing that a job can name and a plugin can add. */
export interface PluginsByKind {
  method: MethodDefinition;
  model: ModelDefinition;
  ranker: RankerDefinition;
  loss: LossDefinition;
  dataSource: DataSourceDefinition;
  verifier: Verifier;
  extension: ExtensionDefinition;
}

export type Plugin = PluginsByKind[keyof PluginsByKind];
