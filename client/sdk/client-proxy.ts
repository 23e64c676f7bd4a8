import { onAbort, sleep } from '../../shared/async/abort.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { DataFeeder, iterateExamples } from './data-feeder.js';
import type { StartWorker, WorkerEvent } from './messages.js';
import type {
  AnonymizeOptions,
  Arrays,
  Client,
  ClientEvents,
  ClientOptions,
  CompleteOptions,
  Example,
  JoinOptions,
  ModelChoice,
  Proposal,
  RankOptions,
  RouteOptions,
} from './types.js';
import { WorkerRpc } from './worker-rpc.js';

const ELIGIBILITY_POLL_MS = 5000;

/** All of a proposal that the server decides. If any of it changes, an approval no longer holds. */
export const approvalKey = (proposal: Proposal) => JSON.stringify({ ...proposal, examples: undefined });

/** One stretch with the server, from joining or resuming to the end or a pause. */
interface ClientSession {
  ended?: { error?: Error };
}

/**
 * The part of a client that lives on the app's thread. It only passes messages, and decides when the worker may be with
 * the server.
 */
export class ClientProxy implements Client {
  readonly #listeners = new Set<{ name: string; listener(event: never): void }>();
  #worker: { line: WorkerRpc; feed: DataFeeder } | undefined;
  #closed = false;
  #paused = false;
  #joinOptions: JoinOptions | undefined;
  /** Has `join` look again at how things stand. */
  #wakeJoinLoop = () => {};
  /** So that a pause does not ask again. */
  readonly #approvals = new Map<string, Promise<boolean>>();

  constructor(
    private readonly options: ClientOptions,
    private readonly startWorker: StartWorker,
  ) {
    if (typeof options?.state !== 'string' || !options.state)
      throw inputError('A client needs a `state`: where it keeps its key and models.');
  }

  on<Name extends keyof ClientEvents>(name: Name, listener: (event: ClientEvents[Name]) => void): () => void {
    const entry = { name, listener };
    this.#listeners.add(entry);
    return () => void this.#listeners.delete(entry);
  }

  async join(invitation: string, options: JoinOptions = {}): Promise<void> {
    if (this.#joinOptions) throw inputError('This client has already joined a server.');
    const { line, feed } = this.#ensureWorker();
    const { signal, name, group, policy, once, eligible, approve } = options;
    const joinAbort = new AbortController();
    const stopListening = onAbort(signal, () => this.#wakeJoinLoop());
    let allowed = !eligible;
    let wasPaused = false;
    let session = undefined as ClientSession | undefined;
    const leave = () => {
      if (session) line.call('leave').catch(() => {});
      session = undefined;
    };
    this.#joinOptions = options;
    if (feed.isEmpty)
      this.#emit({ event: 'warning', message: 'The client has no data, and joins once add() has given it some.' });
    if (eligible) {
      void this.#pollEligibility(options, joinAbort.signal, (answer) => {
        allowed = answer;
        this.#wakeJoinLoop();
      });
    }
    try {
      for (
        ;
        ;
        await new Promise<void>((resolve) => {
          this.#wakeJoinLoop = resolve;
        })
      ) {
        signal?.throwIfAborted();
        if (session?.ended && !session.ended.error) return;
        const failure = session?.ended?.error ?? feed.failure ?? line.stopped;
        if (failure) throw failure;
        if (this.#paused || !allowed) {
          if (session) this.#emit({ event: 'paused' });
          wasPaused ||= session !== undefined;
          leave();
        } else if (!session && feed.ready) {
          if (wasPaused) this.#emit({ event: 'resumed' });
          const current: ClientSession = {};
          const end = (ended: ClientSession['ended']) => {
            current.ended = ended;
            this.#wakeJoinLoop();
          };
          session = current;
          wasPaused = false;
          line.call('join', invitation, { name, group, policy, once }, approve !== undefined).then(
            () => end({}),
            (error) => end({ error }),
          );
        }
      }
    } finally {
      leave();
      joinAbort.abort();
      stopListening();
      this.#joinOptions = undefined;
      this.#approvals.clear();
    }
  }

  add(examples: Iterable<Example> | Arrays): void {
    const { data } = this.options;
    if (typeof data === 'string' || (data && 'arrayBuffer' in data))
      throw inputError('A client that reads a file cannot be added to.');
    void this.#ensureWorker().feed.add([...iterateExamples(examples)]);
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
    return this.#ensureWorker().line.call('predict', normalized, options);
  }

  async complete(prompts: readonly string[], options: CompleteOptions = {}) {
    return this.#ensureWorker().line.call('complete', prompts, options);
  }

  async rank(queries: readonly Example[], options: RankOptions = {}) {
    const { line, feed } = this.#ensureWorker();
    await feed.delivered;
    return line.call('rank', queries, options);
  }

  async anonymize(texts: readonly string[], options: AnonymizeOptions = {}) {
    return this.#ensureWorker().line.call('anonymize', texts, options);
  }

  async route(questions: readonly Example[], options: RouteOptions = {}) {
    const { line, feed } = this.#ensureWorker();
    await feed.delivered;
    return line.call('route', questions, options);
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#worker?.feed.close();
    const closing = this.#worker?.line.close();
    this.#wakeJoinLoop();
    await closing;
  }

  /** The worker starts when it is first needed. */
  #ensureWorker() {
    if (this.#closed) throw inputError('The client was closed.');
    if (this.#worker) return this.#worker;
    const { state, shape, columns, labels, backend, threads, llm, plugins = [] } = this.options;
    const line = new WorkerRpc(this.startWorker, this.options, {
      onEvent: (event) => this.#emit(event),
      onProposal: (proposal) => void this.#reviewProposal(proposal),
    });
    const feed = new DataFeeder(this.options, line, () => this.#wakeJoinLoop());
    line
      .call('configure', { state, shape, columns, labels, backend, threads, llm, plugins: plugins.map(String) })
      .catch(() => {});
    void feed.begin();
    this.#worker = { line, feed };
    return this.#worker;
  }

  async #pollEligibility(
    { eligible, eligibleEveryMs = ELIGIBILITY_POLL_MS }: JoinOptions,
    joinAbort: AbortSignal,
    onAnswer: (allowed: boolean) => void,
  ) {
    for (; !joinAbort.aborted; await sleep(eligibleEveryMs, joinAbort))
      onAnswer(await this.#callAppPredicate('eligible', () => eligible?.()));
  }

  async #reviewProposal(proposal: Proposal): Promise<void> {
    const key = approvalKey(proposal);
    const approved =
      this.#approvals.get(key) ?? this.#callAppPredicate('approve', () => this.#joinOptions?.approve?.(proposal));
    this.#approvals.set(key, approved);
    await this.#worker?.line.call('decide', proposal.runId, await approved).catch(() => {});
  }

  /** A callback that throws has said no. */
  async #callAppPredicate(name: string, ask: () => unknown): Promise<boolean> {
    try {
      return Boolean(await ask());
    } catch (error) {
      this.#emit({ event: 'warning', message: `${name}() threw: ${getErrorMessage(error)}` });
      return false;
    }
  }

  /** Each listener has a turn of its own, so that one which throws or pauses does not disturb the client. */
  #emit({ event, ...details }: WorkerEvent): void {
    for (const { name, listener } of this.#listeners)
      if (name === event) queueMicrotask(() => listener(details as never));
  }
}
