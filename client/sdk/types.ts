// The SDK's public types. They import nothing, so that an app's type checker reads no more than this.

/**
 * One row of a table, as an object with a key for each column and `null` for a missing value. Or `{ features, label }`, with the features in an array.
 * Or, for a language model, `{ prompt, answer }`, `{ text }` or `{ messages }`. Or, for a ranking model, a user's
 * `{ history, clicked }`, a paper's `{ id, text }`, `{ question, relevant }`, `{ subject, relation, object, time }`,
 * `{ item, views }` or `{ product, title }`.
 */
export type Example = object;

export interface Arrays {
  readonly features: readonly ArrayLike<number>[];
  readonly labels: ArrayLike<string | number>;
}

/** A CSV or JSON file, such as a browser's `File`. */
export interface FileLike {
  readonly name?: string;
  arrayBuffer(): Promise<ArrayBuffer>;
}

/** A string is a path, in Node. */
export type Data = Arrays | Iterable<Example> | AsyncIterable<Example> | FileLike | string;

export interface ClientOptions {
  /** Where the key, private state and models are kept: a folder in Node, and the name of a database in a browser. */
  readonly state: string;
  readonly data?: Data;
  /** With `features`: `[channels, height, width]` for images, or else the names of a table's columns. */
  readonly shape?: readonly number[];
  readonly columns?: readonly string[];
  /** Labels that the data may come to have. A run's labels are fixed when it begins. */
  readonly labels?: readonly (string | number)[];
  /**
   * Joining waits for this many examples, or for the end of `data`. By default 100 from an async iterable, and
   * otherwise 1.
   */
  readonly minExamples?: number;
  readonly backend?: 'auto' | 'cpu' | 'webgpu';
  /** For the CPU back end. By default 1. */
  readonly threads?: number;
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
  /** Needed unless it is on this machine, since it sees the text as it is. */
  readonly remote?: boolean;
  readonly timeoutSeconds?: number;
  readonly retries?: number;
}

export type Attribute =
  'age' | 'education' | 'sex' | 'occupation' | 'relationship' | 'location' | 'birthplace' | 'income';
export type Level = 'BAN' | 'L0' | 'L1' | 'L2' | 'L3';
export type Intents = Partial<Record<'expression' | 'social' | 'professional' | 'information' | 'disclosure', number>>;

export interface AnonymizeOptions {
  /** One of the trained model's. */
  readonly scene?: string;
  /** The most that an attribute may show, whatever the intent. */
  readonly limits?: Partial<Record<Attribute, Level>>;
  /** In place of those that would be recognised. */
  readonly intents?: Intents;
}

export interface SitePolicy {
  /** Puts all outgoing text through `anonymize`. */
  readonly anonymize?: boolean | AnonymizeOptions;
  readonly methods?: readonly string[];
  readonly forbid?: readonly ('tensors' | 'number' | 'records' | 'text' | 'statistics')[];
  readonly requireSecureAggregation?: boolean;
  readonly budget?: { readonly epsilon: number; readonly delta?: number };
}

/** One field that a job would have the client send. */
export interface Leaving {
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

export interface Proposal {
  readonly runId: string;
  readonly method: string;
  readonly rounds: number;
  /** How many the client would train on. */
  readonly examples: number;
  /**
   * Whether the client gives its labels, its number of rows, and each column's mean and deviation or common values.
   * Under secure aggregation the server sees only their sum over clients.
   */
  readonly statistics: boolean;
  /** Sized for the client's own labels. The run may have more. */
  readonly fields: readonly Leaving[];
  readonly secureAggregation?: { readonly neighbours: number; readonly threshold: number; readonly survivors: number };
  readonly dp?: { readonly epsilon: number; readonly delta: number; readonly noiseMultiplier: number };
}

export interface JoinOptions {
  readonly signal?: AbortSignal;
  readonly name?: string;
  readonly group?: string;
  readonly policy?: SitePolicy;
  /** Leaves after one job, even if the server has more. */
  readonly once?: boolean;
  /** Whether the device may train now: charging, say, or idle. While it says no, the client is as if paused. */
  eligible?(): boolean | Promise<boolean>;
  /** How often that is asked. By default every 5 s. */
  readonly eligibleEveryMs?: number;
  /** Is asked once for each job, before anything about the data is sent. */
  approve?(proposal: Proposal): boolean | Promise<boolean>;
}

interface AboutTask {
  readonly round: number;
  readonly task: string;
}

export interface ClientEvents {
  /** The engine has started, or has started again after its GPU was lost. */
  engine: { readonly backend: 'cpu' | 'webgpu'; readonly device: string };
  connected: { readonly method: string; readonly rounds: number };
  /** The server has no job for this client yet. */
  idle: object;
  /** The client keeps trying. */
  disconnected: { readonly reason: string };
  /** A download of a checkpoint. */
  transfer: { readonly what: string; readonly doneBytes: number; readonly totalBytes: number };
  started: AboutTask;
  accepted: AboutTask & { readonly seconds: number };
  late: AboutTask & { readonly seconds: number };
  refused: AboutTask & { readonly reason: string };
  warning: { readonly message: string };
  /** `predict` has a newer model. */
  model: { readonly kind: 'shared' | 'personal' };
  paused: object;
  resumed: object;
  /** A job that this client could not or would not finish, on a server that has more. */
  skipped: { readonly reason: string };
  finished: { readonly method: string; readonly rounds: number };
}

export interface ModelChoice {
  /** By default the personal model, if the latest job gave this client one, and otherwise the latest shared one. */
  readonly model?: 'shared' | 'personal';
}

/** The likeliest label, or in regression a value. */
export type Prediction =
  | { label: string; probability: number; value?: undefined }
  | { value: number; label?: undefined; probability?: undefined };

export interface CompleteOptions extends ModelChoice {
  readonly maxTokens?: number;
  readonly temperature?: number;
  readonly seed?: number;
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
  /** From REAlign: how the product stands to each requirement of the query, and the span of the field that says so. */
  evidence?: readonly {
    type: string;
    value: string | number;
    mark: 'satisfied' | 'violated' | 'unsupported';
    field?: string;
    start?: number;
    end?: number;
  }[];
}

/** `start` and `end` are in the text as it stood before the edit's `pass`, which counts from 1. */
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

/** Pass on only `text`. The rest is as private as the original. */
export type Anonymized =
  | { text: string; intents: Intents; budgets: Record<Attribute, Level>; edits: readonly Edit[] }
  | { text: null; withheld: string };

export interface RouteOptions {
  /** The documents. By default the client's own data. */
  readonly context?: readonly Example[];
  /** By default the trained router, or with none the language model. `self` is Self-Route. */
  readonly router?: 'trained' | 'llm' | 'self' | 'rag' | 'lc';
  /** Whether to go on from the decision to the passages that it calls for, or to the language model's answer from those. */
  readonly until?: 'decision' | 'passages' | 'answer';
}

export interface Routed {
  /** Retrieval, or the long context. */
  route: 'rag' | 'lc';
  reason: string;
  /** Why it fell back on retrieval, if it did. */
  flag?: 'too long' | 'malformed';
  passages?: readonly string[];
  answer?: string;
}

export interface Client {
  /**
   * Trains until the server has no more jobs, through any loss of the connection. Rejects with the signal's reason if
   * that aborts.
   */
  join(invitation: string, options?: JoinOptions): Promise<void>;
  /** Returns the function that stops listening. */
  on<Name extends keyof ClientEvents>(name: Name, listener: (event: ClientEvents[Name]) => void): () => void;
  /** They count from the client's next round. */
  add(examples: Iterable<Example> | Arrays): void;
  /** Stops training at once, and leaves the server until `resume`. Only the task in hand is lost. */
  pause(): void;
  resume(): void;
  /** Needs no server. */
  predict(examples: readonly (Example | ArrayLike<number>)[], options?: ModelChoice): Promise<Prediction[]>;
  /** The same, for a language model. */
  complete(prompts: readonly string[], options?: CompleteOptions): Promise<{ text: string; finished: boolean }[]>;
  /** The same, for a model that recommends, searches or forecasts. Each list has the best first. */
  rank(queries: readonly Example[], options?: RankOptions): Promise<Ranked[][]>;
  /** Hides the personal details that each text's purpose does not need. It lowers a risk, and guarantees nothing. */
  anonymize(texts: readonly string[], options?: AnonymizeOptions): Promise<Anonymized[]>;
  /** Chooses how to answer each `{ question, document }`. */
  route(questions: readonly Example[], options?: RouteOptions): Promise<Routed[]>;
  /** Ends the client's worker. Whatever is under way rejects. */
  close(): Promise<void>;
}
