import { onAbort, sleep } from '../../shared/async/abort.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { checkExampleOptions, DataFeeder, isFileOrPath, iterateExamples, toReadFile } from './data-feeder.js';
import type {
  AnonymizeOptions,
  Arrays,
  Client,
  ClientEvents,
  ClientOptions,
  CompleteOptions,
  Example,
  ExportFormat,
  FetchModelOptions,
  FileLike,
  FolderLike,
  JoinOptions,
  ModelChoice,
  Prompt,
  Proposal,
  RankOptions,
  RouteOptions,
} from './types.js';
import type { StartWorker, WorkerEvent } from './worker-messages.js';
import { WorkerRpc } from './worker-rpc.js';

const ELIGIBILITY_POLL_MS = 5000;

/** Identifies what the server decides in a proposal. If any of that changes, the app must approve again. */
export const approvalKey = (proposal: Proposal) =>
  JSON.stringify({ ...proposal, examples: undefined, dataSummary: undefined });

/** One `join` call on the worker. It lasts from joining or resuming until the last job ends or the client pauses. */
interface ClientSession {
  ended?: { error?: Error };
}

/**
 * The `Client` that an app holds. It forwards calls to the worker, which does all the work, and connects or disconnects
 * the worker as `pause`, `resume` and `eligible` demand.
 */
export class ClientProxy implements Client {
  readonly #listeners = new Set<{ name: string; listener(event: never): void }>();
  #worker: { rpc: WorkerRpc; feeder: DataFeeder } | undefined;
  #closed = false;
  #paused = false;
  #joinOptions: JoinOptions | undefined;
  /** Wakes the loop in `join`, which then checks again whether the client should be connected. */
  #wakeJoinLoop = () => {};
  /** The app's answers by `approvalKey`, so that it is not asked again after a pause. */
  readonly #approvals = new Map<string, Promise<boolean>>();
  /** By the id of a completion that is being streamed. */
  readonly #textListeners = new Map<number, (text: string) => void>();
  #nextCompletionId = 0;

  constructor(
    private readonly options: ClientOptions,
    private readonly startWorker: StartWorker,
  ) {
    if (typeof options?.state !== 'string' || !options.state)
      throw inputError('A client needs a `state`: where it keeps its key and models.');
    checkExampleOptions(options);
  }

  on<Name extends keyof ClientEvents>(name: Name, listener: (event: ClientEvents[Name]) => void): () => void {
    const entry = { name, listener };
    this.#listeners.add(entry);
    return () => void this.#listeners.delete(entry);
  }

  async join(invitation: string, options: JoinOptions = {}): Promise<void> {
    if (this.#joinOptions) throw inputError('This client has already joined a server.');
    const { rpc, feeder } = this.#ensureWorker();
    const { signal, eligible } = options;
    const joinAbort = new AbortController();
    const stopListening = onAbort(signal, () => this.#wakeJoinLoop());
    let allowed = !eligible;
    let wasPaused = false;
    let session = undefined as ClientSession | undefined;
    const leave = () => {
      if (session) rpc.call('leave').catch(() => {});
      session = undefined;
    };
    this.#joinOptions = options;
    let warnedOfNoData = false;
    let neverEnds: Error | undefined;
    const stopWatchingApp = rpc.onAppIdle(() => {
      neverEnds = inputError(this.#explainEndlessWait(feeder));
      this.#wakeJoinLoop();
    });
    if (eligible) {
      void this.#pollEligibility(options, joinAbort.signal, (answer) => {
        allowed = answer;
        this.#wakeJoinLoop();
      });
    }
    try {
      while (true) {
        signal?.throwIfAborted();
        if (session?.ended && !session.ended.error) return;
        const failure = session?.ended?.error ?? feeder.failure ?? rpc.stopped ?? neverEnds;
        if (failure) throw failure;
        if (feeder.isEmpty && !warnedOfNoData && !session && !wasPaused) {
          warnedOfNoData = true;
          this.#emit({ event: 'warning', message: 'The client has no data, and joins once add() has given it some.' });
        }
        if (this.#paused || !allowed || !feeder.ready) {
          if (session) {
            this.#emit({ event: 'paused' });
            wasPaused = true;
          }
          leave();
        } else if (!session) {
          if (wasPaused) this.#emit({ event: 'resumed' });
          wasPaused = false;
          session = this.#startSession(rpc, invitation, options);
        }
        await new Promise<void>((resolve) => {
          this.#wakeJoinLoop = resolve;
        });
      }
    } finally {
      leave();
      joinAbort.abort();
      stopListening();
      stopWatchingApp?.();
      this.#joinOptions = undefined;
      this.#approvals.clear();
    }
  }

  async fetchModel(invitation: string, { name, group, runId }: FetchModelOptions = {}) {
    return this.#ensureWorker().rpc.call('fetchModel', invitation, { name, group, runId });
  }

  add(examples: Iterable<Example> | Arrays): void {
    const { data } = this.options;
    if (data && isFileOrPath(data)) throw inputError('A client that reads a file cannot be added to.');
    void this.#ensureWorker().feeder.add([...iterateExamples(examples)]);
  }

  async clearExamples(): Promise<void> {
    await this.#ensureWorker().feeder.clear();
  }

  pause(): void {
    this.#paused = true;
    this.#wakeJoinLoop();
  }

  resume(): void {
    this.#paused = false;
    this.#wakeJoinLoop();
  }

  async predict(examples: readonly (Example | ArrayLike<number>)[], options: ModelChoice = {}) {
    const normalized = examples.map((example) =>
      Array.isArray(example) || ArrayBuffer.isView(example) ? { features: example } : example,
    );
    return this.#ensureWorker().rpc.call('predict', normalized, options);
  }

  async predictFile(data: FileLike | FolderLike, options: ModelChoice = {}) {
    return this.#ensureWorker().rpc.call('predictFile', await toReadFile(data), options);
  }

  async describeModel(options: ModelChoice = {}) {
    return this.#ensureWorker().rpc.call('describeModel', options);
  }

  async exportModel(options: ModelChoice & { format?: ExportFormat } = {}) {
    return this.#ensureWorker().rpc.call('exportModel', options);
  }

  complete(prompts: readonly Prompt[], options: CompleteOptions = {}) {
    return this.#complete(prompts, options);
  }

  async *stream(prompt: Prompt, options: CompleteOptions = {}): AsyncGenerator<string> {
    const cancel = new AbortController();
    const stopListening = onAbort(options.signal, () => cancel.abort(options.signal?.reason));
    const pieces = new ReadableStream<string>({
      start: (stream) =>
        this.#complete([prompt], { ...options, signal: cancel.signal }, (text) => stream.enqueue(text)).then(() =>
          stream.close(),
        ),
    }).getReader();
    try {
      for (let piece = await pieces.read(); !piece.done; piece = await pieces.read()) {
        cancel.signal.throwIfAborted();
        yield piece.value;
      }
    } finally {
      stopListening();
      cancel.abort();
    }
  }

  async rank(queries: readonly Example[], options: RankOptions = {}) {
    const { rpc, feeder } = this.#ensureWorker();
    await feeder.delivered;
    return rpc.call('rank', queries, options);
  }

  async anonymize(texts: readonly string[], options: AnonymizeOptions = {}) {
    return this.#ensureWorker().rpc.call('anonymize', texts, options);
  }

  async route(questions: readonly Example[], options: RouteOptions = {}) {
    const { rpc, feeder } = this.#ensureWorker();
    await feeder.delivered;
    return rpc.call('route', questions, options);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#worker?.feeder.close();
    const closing = this.#worker?.rpc.close();
    this.#wakeJoinLoop();
    await closing;
  }

  async #complete(
    prompts: readonly Prompt[],
    { signal, ...options }: CompleteOptions,
    onText?: (text: string) => void,
  ) {
    signal?.throwIfAborted();
    const { rpc } = this.#ensureWorker();
    const id = this.#nextCompletionId++;
    if (onText) this.#textListeners.set(id, onText);
    const stopListening = onAbort(signal, () => void rpc.call('cancelCompletion', id).catch(() => {}));
    try {
      return await rpc.call('complete', id, prompts, options, onText !== undefined);
    } catch (error) {
      signal?.throwIfAborted();
      throw error;
    } finally {
      stopListening();
      this.#textListeners.delete(id);
    }
  }

  /** The worker starts when it is first needed. */
  #ensureWorker() {
    if (this.#closed) throw inputError('The client was closed.');
    if (this.#worker) return this.#worker;
    const {
      state,
      shape,
      columns,
      labels,
      maxStoredExamples,
      backend,
      threads,
      memory,
      llm,
      plugins = [],
    } = this.options;
    const rpc = new WorkerRpc(this.startWorker, this.options, {
      onEvent: (event) => this.#emit(event),
      onProposal: (proposal) => void this.#reviewProposal(proposal),
      onText: (id, text) => this.#textListeners.get(id)?.(text),
    });
    const feeder = new DataFeeder(this.options, rpc, {
      onChange: () => this.#wakeJoinLoop(),
      onFailure: (error) => {
        // `add` returns nothing, and there may be no `join` to reject.
        if (!this.#joinOptions && !rpc.stopped) this.#emit({ event: 'warning', message: getErrorMessage(error) });
      },
    });
    rpc
      .call('configure', {
        state,
        shape,
        columns,
        labels,
        maxStoredExamples,
        backend,
        threads,
        memory,
        llm,
        plugins: plugins.map(String),
      })
      .catch(() => {});
    feeder.begin();
    this.#worker = { rpc, feeder };
    return this.#worker;
  }

  /** Why `join` still waits, when the app has nothing left to run that could end the wait. */
  #explainEndlessWait({ ready, count, minExamples }: DataFeeder): string {
    if (ready) return 'The client is paused, and the app has nothing left to run that could call resume().';
    if (count > 0)
      return `The client has ${count} of the ${minExamples} examples that it needs to join, and the app has nothing left to run that could add more. Lower minExamples.`;
    return 'The client has no data, and the app has nothing left to run that could add any. Give it data, or set maxStoredExamples to keep examples across restarts.';
  }

  #startSession(
    rpc: WorkerRpc,
    invitation: string,
    { name, group, policy, once, score, approve }: JoinOptions,
  ): ClientSession {
    const session: ClientSession = {};
    const end = (ended: ClientSession['ended']) => {
      session.ended = ended;
      this.#wakeJoinLoop();
    };
    rpc.call('join', invitation, { name, group, policy, once, score }, approve !== undefined).then(
      () => end({}),
      (error) => end({ error }),
    );
    return session;
  }

  async #pollEligibility(
    { eligible, eligibleEveryMs = ELIGIBILITY_POLL_MS }: JoinOptions,
    joinAbort: AbortSignal,
    onAnswer: (allowed: boolean) => void,
  ) {
    while (!joinAbort.aborted) {
      onAnswer(await this.#callAppPredicate('eligible', () => eligible?.()));
      await sleep(eligibleEveryMs, joinAbort);
    }
  }

  async #reviewProposal(proposal: Proposal): Promise<void> {
    const key = approvalKey(proposal);
    const approved =
      this.#approvals.get(key) ?? this.#callAppPredicate('approve', () => this.#joinOptions?.approve?.(proposal));
    this.#approvals.set(key, approved);
    await this.#worker?.rpc.call('decide', proposal.runId, await approved).catch(() => {});
  }

  /** Calls one of the app's callbacks. If it throws, the answer is false and the app gets a warning. */
  async #callAppPredicate(name: string, ask: () => unknown): Promise<boolean> {
    try {
      return Boolean(await ask());
    } catch (error) {
      this.#emit({ event: 'warning', message: `${name}() threw: ${getErrorMessage(error)}` });
      return false;
    }
  }

  /** Each listener runs in its own microtask, so that it can throw or call `pause` without disturbing the caller. */
  #emit({ event, ...details }: WorkerEvent): void {
    for (const { name, listener } of this.#listeners)
      if (name === event) queueMicrotask(() => listener(details as never));
  }
}
