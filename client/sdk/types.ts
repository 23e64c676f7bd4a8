// The SDK's public types. This file imports nothing, so that an app's type checker need not read the rest of Covey.

/**
 * One record of data. Its keys depend on the model:
 * - a classifier: a key for each column, with `null` for a missing value; or `{ features, label }`;
 * - a language model: `{ prompt, answer }`, `{ text }` or `{ messages }`;
 * - a ranking model: `{ history, clicked }` for a user, `{ id, text }` for a paper, `{ question, relevant }`, `{
 * subject, relation, object, time }`, `{ item, views }` or `{ product, title }`.
 */
export type Example = object;

/** A table in memory: one label for each row of features. */
export interface Arrays {
  readonly features: readonly ArrayLike<number>[];
  readonly labels: ArrayLike<string | number>;
}

/** A text file or a workbook, such as a browser's `File`. */
export interface FileLike {
  readonly name?: string;
  arrayBuffer(): Promise<ArrayBuffer>;
}

/** Images that a person has picked in a browser. Each `path` leads from the folder, and its first part is the image's label. */
export interface FolderLike {
  readonly name: string;
  readonly files: readonly { readonly path: string; readonly content: FileLike }[];
}

/** A client's training data. A string is a path, which only Node can read. */
export type Data = Arrays | Iterable<Example> | AsyncIterable<Example> | FileLike | FolderLike | string;

export interface ClientOptions {
  /** Where the key, private state and models are kept: a folder in Node, and the name of a database in a browser. */
  readonly state: string;
  readonly data?: Data;
  /**
   * When examples have `features`: `shape` is an image's `[channels, height, width]`, and `columns` names a table's
   * columns.
   */
  readonly shape?: readonly number[];
  readonly columns?: readonly string[];
  /** Labels that later examples may have. A run's set of labels is fixed when it begins. */
  readonly labels?: readonly (string | number)[];
  /**
   * Joining waits for this many examples, or for the end of `data`. By default 100 from an async iterable, and
   * otherwise 1.
   */
  readonly minExamples?: number;
  /**
   * Stores up to this many examples in `state`, so that they outlast a restart. Past that number the oldest go first, from
   * memory too. By default the client stores none, and holds all in memory.
   */
  readonly maxStoredExamples?: number;
  readonly backend?: 'auto' | 'cpu' | 'webgpu';
  /** The number of threads of the CPU back end. By default 1, and in Node the cores for a large model. */
  readonly threads?: number;
  /** The memory budget: a size such as '4GB', or a number of bytes. By default 3/4 of the machine's, and 4 GB in a browser. */
  readonly memory?: string | number;
  /** The URLs, or in Node the paths, of modules that export a method, a model or a verifier. */
  readonly plugins?: readonly (string | URL)[];
  /** A language model for `anonymize`, `route` and Pre-Route's training: in Node a Hugging Face name or a folder, or else an endpoint. */
  readonly llm?: string | LlmEndpoint;
  /** In a browser, where the app serves `covey-fl/client/worker`, if its bundler does not find that by itself. */
  readonly workerUrl?: string | URL;
}

/** Any server that speaks OpenAI's chat completions. */
export interface LlmEndpoint {
  readonly url: string;
  readonly model: string;
  readonly apiKey?: string;
  /** Must be true for an endpoint on another machine, because the endpoint sees the original text. */
  readonly remote?: boolean;
  readonly timeoutSeconds?: number;
  readonly retries?: number;
  /** Added to each request's limit on tokens, for a model that thinks before it answers. */
  readonly reasoningTokens?: number;
}

export type Attribute =
  'age' | 'education' | 'sex' | 'occupation' | 'relationship' | 'location' | 'birthplace' | 'income';
export type Level = 'BAN' | 'L0' | 'L1' | 'L2' | 'L3';
export type Intents = Partial<Record<'expression' | 'social' | 'professional' | 'information' | 'disclosure', number>>;

export interface AnonymizeOptions {
  /** One of the scenes that the anonymizer model was trained with. */
  readonly scene?: string;
  /** The highest level of detail that each attribute may keep, whatever the text's intent. */
  readonly limits?: Partial<Record<Attribute, Level>>;
  /** The text's intents. By default the anonymizer infers them. */
  readonly intents?: Intents;
  /** Whether one person wrote all the texts. They are then read together, for evidence that no one of them shows. */
  readonly sameAuthor?: boolean;
}

/** Limits on the jobs that the client takes part in. The client declines a job that breaks one. */
export interface SitePolicy {
  /** Puts all outgoing text through `anonymize`. */
  readonly anonymize?: boolean | AnonymizeOptions;
  readonly methods?: readonly string[];
  readonly forbid?: readonly ('tensors' | 'number' | 'records' | 'text' | 'statistics')[];
  /** The only columns that a job may use, as features or as its label. */
  readonly columns?: readonly string[];
  readonly requireSecureAggregation?: boolean;
  readonly budget?: { readonly epsilon: number; readonly delta?: number };
}

/** One reply field that a job would have the client send to the server. */
export interface DisclosedField {
  readonly task: string;
  readonly field: string;
  readonly kind: 'tensors' | 'number' | 'text' | 'records';
  readonly values?: number;
  readonly bytes: number;
  /** The size depends on the data, and `bytes` is its limit. */
  readonly atMost: boolean;
  /** What the server gets to see: nothing, only a sum over clients, or this client's own. */
  readonly seen: 'nothing' | 'sum' | 'own';
  readonly noised: boolean;
  readonly compression?: string;
}

/** @deprecated Use `DisclosedField`. */
export type Leaving = DisclosedField;

/** What the server is told of one column on joining, beside its name and how many of its cells are filled. */
export interface ReportedColumn {
  readonly name: string;
  /** Whether it is told the mean and the deviation. */
  readonly moments: boolean;
  /** Whether it is told how many words the cells have in all. */
  readonly wordCount: boolean;
  /** The values that it is told, each with its number of rows. */
  readonly values: readonly string[];
}

/** Every name and value that a client sends on joining. */
export interface DataSummary {
  /** Its `name` is empty unless the labels are a table's column. */
  readonly label: ReportedColumn;
  readonly columns: readonly ReportedColumn[];
  /** The table's further columns, of which the server is told only the names. */
  readonly otherColumns: readonly string[];
}

/** What a job would have the client do and send. `JoinOptions.approve` accepts or declines it. */
export interface Proposal {
  readonly runId: string;
  readonly method: string;
  readonly rounds: number;
  /** The number of examples that the client would train on. */
  readonly examples: number;
  /**
   * Whether the client gives its labels, its number of rows, and each column's mean and deviation or common values.
   * Under secure aggregation the server sees only their sum over clients.
   */
  readonly statistics: boolean;
  /** The names and values among those statistics. */
  readonly dataSummary?: DataSummary;
  /** The sizes assume the client's own labels. They grow if other clients bring more labels. */
  readonly fields: readonly DisclosedField[];
  /** In words, what the method's replies give away, if the method says so. */
  readonly reveals?: string;
  /** In words, what the sums over the client's test rows tell the server, if it can be asked for them. */
  readonly testSums?: string;
  readonly secureAggregation?: { readonly neighbours: number; readonly threshold: number; readonly survivors: number };
  readonly dp?: {
    readonly epsilon: number;
    readonly delta: number;
    readonly noiseMultiplier: number;
    /** Set if epsilon is for each of these, and the client adds the noise itself. */
    readonly unit?: 'record' | 'entity';
  };
}

export interface JoinOptions {
  readonly signal?: AbortSignal;
  readonly name?: string;
  readonly group?: string;
  readonly policy?: SitePolicy;
  /** Leaves after one job, even if the server has more. */
  readonly once?: boolean;
  /** Scores each new model on the client's own rows, for the `scored` event. Those scores are not sent. */
  readonly score?: boolean;
  /**
   * Whether the device may train now, for example because it is charging or idle. The client pauses while this is
   * false.
   */
  eligible?(): boolean | Promise<boolean>;
  /** How often `eligible` is called. By default every 5 s. */
  readonly eligibleEveryMs?: number;
  /** Called once for each job, before anything about the data is sent. Return false to decline the job. */
  approve?(proposal: Proposal): boolean | Promise<boolean>;
}

interface TaskEventFields {
  readonly round: number;
  readonly task: string;
}

export interface ClientEvents {
  /**
   * The engine has started, or has started again after its GPU was lost or for a job with other settings. `advice` says why
   * it is slower than it could be, such as that the GPU failed its self-test.
   */
  engine: { readonly backend: 'cpu' | 'webgpu'; readonly device: string; readonly advice?: string };
  connected: { readonly method: string; readonly rounds: number };
  /** The server has no job for this client yet. */
  idle: object;
  /** The connection was lost or could not be made. The client keeps trying. */
  disconnected: { readonly reason: string };
  /** The progress of a checkpoint's download. */
  transfer: { readonly what: string; readonly doneBytes: number; readonly totalBytes: number };
  started: TaskEventFields;
  /** In a long task, at most every 2 s: the training steps that are done, of how many, and for some models their mean loss. */
  progress: TaskEventFields & {
    readonly step: number;
    readonly steps: number;
    readonly loss?: number;
    /** Set while a pretrained backbone computes its features. `step` and `steps` then count rows. */
    readonly computingFeatures?: boolean;
  };
  accepted: TaskEventFields & { readonly seconds: number };
  late: TaskEventFields & { readonly seconds: number };
  refused: TaskEventFields & { readonly reason: string };
  warning: { readonly message: string };
  /** `predict` has a newer model. */
  model: { readonly kind: 'shared' | 'personal' };
  /** With `score`: how the model that `predict` would use does after `round`. Round 0 is before any training. */
  scored: {
    readonly round: number;
    readonly metrics: Readonly<Record<string, number>>;
    /** How many rows were scored: at most 1,000, or 8 for a language model. A ranking model gives no count. */
    readonly rows?: number;
    /** False if the job holds no rows out, so that these are training rows. */
    readonly heldOut: boolean;
  };
  paused: object;
  resumed: object;
  /** The client declined a job or failed at it, and waits for the server's next one. */
  skipped: { readonly reason: string };
  finished: { readonly method: string; readonly rounds: number };
}

export interface ModelChoice {
  /** By default the personal model, if the latest job gave this client one, and otherwise the latest shared one. */
  readonly model?: 'shared' | 'personal';
}

type PredictionFields =
  | { label: string; probability: number }
  | { value: number }
  | { labels: readonly string[] }
  /** The hazard, as a multiple of that of an average row. */
  | { risk: number }
  /** Each pixel's index into `classes`, line by line. */
  | { mask: Uint8Array; height: number; width: number; classes: readonly string[] };

/** Any member's fields may be read from the union, and are undefined in the other members. */
type WithAbsentFields<Member, Keys extends PropertyKey> = Member extends unknown
  ? Member & { [Key in Exclude<Keys, keyof Member>]?: undefined }
  : never;

/** The likeliest label. A regression gives a value, a multi-label model all the labels that apply, a segmentation a mask, and a Cox model a risk. */
export type Prediction = WithAbsentFields<
  PredictionFields,
  'label' | 'probability' | 'value' | 'labels' | 'mask' | 'risk'
>;

export interface FilePredictions {
  /** One for each row or image. An image is known by its `file`, and a window of a series by its last step. */
  readonly predictions: readonly (Prediction & {
    readonly probabilities?: Readonly<Record<string, number>>;
    readonly file?: string;
    readonly entity?: string;
    readonly lastStepTime?: string;
  })[];
  /** The same as a table, in which no cell can be taken for a spreadsheet's formula. */
  readonly csv: string;
  readonly warnings: readonly string[];
}

/** What a stored model takes and gives. */
export interface ModelDescription {
  /** The call that uses it. */
  readonly call: 'predict' | 'complete' | 'rank';
  /** What `predict` takes. A series can be predicted only from a file, since the model reads several rows at once. */
  readonly input?: 'table' | 'series' | 'images';
  readonly columns?: readonly {
    readonly name: string;
    readonly type?: 'number' | 'category' | 'text' | 'date';
    readonly values?: readonly string[];
  }[];
  readonly label?: string;
  /** The formats that `exportModel` has for it. */
  readonly formats: readonly ExportFormat[];
}

export type ExportFormat = 'safetensors' | 'onnx';

/** A user's message, or a conversation. */
export type Prompt = string | readonly { readonly role: string; readonly content: string }[];

export interface CompleteOptions extends ModelChoice {
  readonly maxTokens?: number;
  readonly temperature?: number;
  readonly seed?: number;
  /** Stops the model at its next token. The call then rejects with the signal's reason. */
  readonly signal?: AbortSignal;
}

export interface RankOptions extends ModelChoice {
  /** The length of each list. By default 10. */
  readonly top?: number;
  /** The papers to search, or the facts that are known. By default the client's own data. */
  readonly context?: readonly Example[];
}

export interface Ranked {
  id: string;
  score: number;
  /** REAlign only: whether the product meets each requirement of the query, and the span of the field that shows it. */
  evidence?: readonly {
    type: string;
    value: string | number;
    mark: 'satisfied' | 'violated' | 'unsupported';
    field?: string;
    start?: number;
    end?: number;
  }[];
}

/** One change by the anonymizer. `start` and `end` index the text as it was before this `pass`, which counts from 1. */
export interface Edit {
  pass: number;
  start: number;
  end: number;
  original: string;
  replacement: string;
  attribute: Attribute | 'identifier';
  level: Level;
  budget: Level;
  reason: string;
}

/** Only `text` is safe to share. The other keys are as private as the original. */
export type Anonymized =
  | { text: string; intents: Intents; budgets: Record<Attribute, Level>; edits: readonly Edit[] }
  | { text: null; withheld: string };

export interface RouteOptions {
  /** The documents. By default the client's own data. */
  readonly context?: readonly Example[];
  /** By default the trained router, or with none the language model. `self` is Self-Route. */
  readonly router?: 'trained' | 'llm' | 'self' | 'rag' | 'lc';
  /** Where to stop: at the routing decision, at the retrieved passages, or at the language model's answer. */
  readonly until?: 'decision' | 'passages' | 'answer';
}

export interface Routed {
  /** `rag` is retrieval, and `lc` is the long context. */
  route: 'rag' | 'lc';
  reason: string;
  /** Why the router fell back on retrieval, if it did. */
  flag?: 'too long' | 'malformed';
  passages?: readonly string[];
  answer?: string;
}

export interface FetchModelOptions extends Pick<JoinOptions, 'name' | 'group'> {
  /** Only this run's model will do. A proposal has the id. */
  readonly runId?: string;
}

export interface Client {
  /**
   * Trains until the server has no more jobs, and reconnects whenever the connection is lost. Rejects with the signal's
   * reason if the signal aborts.
   */
  join(invitation: string, options?: JoinOptions): Promise<void>;
  /**
   * Stores the server's latest shared model, for `predict` and the like: that of its running job, or else the final one of the
   * job that this client last joined. It needs no data, sends none, and does not try again if the server is out of reach.
   */
  fetchModel(invitation: string, options?: FetchModelOptions): Promise<{ round: number }>;
  /** Returns the function that stops listening. */
  on<Name extends keyof ClientEvents>(name: Name, listener: (event: ClientEvents[Name]) => void): () => void;
  /** Adds training examples. They are used from the client's next round on. */
  add(examples: Iterable<Example> | Arrays): void;
  /** Deletes the client's examples, stored ones included. A client that has joined is away until it has enough again. */
  clearExamples(): Promise<void>;
  /** Stops training at once and disconnects until `resume`. Only the work on the current task is lost. */
  pause(): void;
  resume(): void;
  /** Classifies examples with the latest stored model. It needs no server. */
  predict(examples: readonly (Example | ArrayLike<number>)[], options?: ModelChoice): Promise<Prediction[]>;
  /** Like `predict`, for every row of a file or, in a browser, every image of a folder. */
  predictFile(data: FileLike | FolderLike, options?: ModelChoice): Promise<FilePredictions>;
  /** Says how to use the latest stored model, or resolves with nothing if there is none. */
  describeModel(options?: ModelChoice): Promise<ModelDescription | undefined>;
  /** The latest stored model's files by their names, as a run folder or `covey export` has them. It needs no server. */
  exportModel(options?: ModelChoice & { readonly format?: ExportFormat }): Promise<Record<string, Uint8Array>>;
  /** Completes prompts with the latest stored language model. It needs no server. */
  complete(prompts: readonly Prompt[], options?: CompleteOptions): Promise<{ text: string; finished: boolean }[]>;
  /** Like `complete` for one prompt, piece by piece as the text is written. Leaving the loop stops the model. */
  stream(prompt: Prompt, options?: CompleteOptions): AsyncIterable<string>;
  /** Ranks items for each query, best first, with the latest stored ranking model. It needs no server. */
  rank(queries: readonly Example[], options?: RankOptions): Promise<Ranked[][]>;
  /** Hides the personal details that each text's purpose does not need. It lowers a risk, and guarantees nothing. */
  anonymize(texts: readonly string[], options?: AnonymizeOptions): Promise<Anonymized[]>;
  /** Chooses how to answer each `{ question, document }`. */
  route(questions: readonly Example[], options?: RouteOptions): Promise<Routed[]>;
  /** Finishes storing examples, and ends the client's worker. Calls in progress reject. */
  close(): Promise<void>;
}
