import type { PackedError } from '../../shared/errors.js';
import type {
  Anonymized,
  AnonymizeOptions,
  ClientEvents,
  ClientOptions,
  CompleteOptions,
  Example,
  ExportFormat,
  FetchModelOptions,
  FilePredictions,
  FolderLike,
  JoinOptions,
  ModelChoice,
  ModelDescription,
  Prediction,
  Prompt,
  Proposal,
  Ranked,
  RankOptions,
  Routed,
  RouteOptions,
} from './types.js';

export type WorkerSettings = Pick<
  ClientOptions,
  'state' | 'shape' | 'columns' | 'labels' | 'maxStoredExamples' | 'backend' | 'threads' | 'memory' | 'llm'
> & {
  readonly plugins: readonly string[];
};

/** What was read from a file, or a folder whose files are yet to be read. */
export type ReadFile = { readonly name: string; readonly bytes: Uint8Array } | FolderLike;

/** A string is a path. */
export type FileSource = string | ReadFile;

/** What the app's thread can ask of the worker. */
export interface WorkerCalls {
  configure(settings: WorkerSettings): void;
  useFile(source: FileSource): void;
  add(examples: readonly Example[]): void;
  /** Reads the stored examples, and gives their number. The three calls after it need it to have succeeded. */
  openExamples(capacity: number): Promise<number>;
  /** Takes a part of the `data` that the app has in memory. */
  stage(examples: readonly Example[]): Promise<void>;
  /** Adds what was staged, unless an earlier start did. Gives the number of examples that the client now has. */
  addStaged(): number;
  saveExamples(): Promise<void>;
  clearExamples(): Promise<void>;
  /** With `needsApproval`, each job is proposed, and waits for `decide`. */
  join(
    invitation: string,
    options: Pick<JoinOptions, 'name' | 'group' | 'policy' | 'once' | 'score'>,
    needsApproval: boolean,
  ): Promise<void>;
  fetchModel(invitation: string, options: FetchModelOptions): Promise<{ round: number }>;
  decide(runId: string, approved: boolean): void;
  /** Disconnects, and makes the pending `join` reject. */
  leave(): void;
  predict(examples: readonly Example[], options: ModelChoice): Promise<Prediction[]>;
  predictFile(source: ReadFile, options: ModelChoice): Promise<FilePredictions>;
  describeModel(options: ModelChoice): Promise<ModelDescription | undefined>;
  exportModel(options: ModelChoice & { format?: ExportFormat }): Promise<Record<string, Uint8Array>>;
  /** The caller picks the `id`. With `streams`, each piece of text is posted under it. */
  complete(
    id: number,
    prompts: readonly Prompt[],
    options: Omit<CompleteOptions, 'signal'>,
    streams: boolean,
  ): Promise<{ text: string; finished: boolean }[]>;
  /** Stops the model at its next token, and makes that `complete` reject. */
  cancelCompletion(id: number): void;
  rank(queries: readonly Example[], options: RankOptions): Promise<Ranked[][]>;
  anonymize(texts: readonly string[], options: AnonymizeOptions): Promise<Anonymized[]>;
  route(questions: readonly Example[], options: RouteOptions): Promise<Routed[]>;
}

export type MessageToWorker = { readonly id: number; readonly call: keyof WorkerCalls; readonly args: unknown[] };

export type WorkerEvent = {
  [Name in keyof ClientEvents]: { readonly event: Name } & ClientEvents[Name];
}[keyof ClientEvents];

export type MessageFromWorker =
  | { readonly id: number; readonly value?: unknown; readonly error?: PackedError }
  | { readonly emitted: WorkerEvent }
  | { readonly proposal: Proposal }
  | { readonly completion: number; readonly text: string };

/** A child process, or a browser's worker. */
export interface WorkerHandle {
  post(message: MessageToWorker): void;
  /** A busy worker keeps the app's process alive. An idle one does not. */
  setBusy?(busy: boolean): void;
  /** Calls `listener` when the app has nothing left to run, and is about to exit. Returns the function that stops that. */
  onAppIdle?(listener: () => void): () => void;
  terminate(): void | Promise<void>;
}

export type StartWorker = (
  options: ClientOptions,
  onMessage: (message: MessageFromWorker) => void,
  onStop: (reason: string) => void,
) => WorkerHandle;
