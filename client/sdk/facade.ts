import { inputError, messageOf } from '../../shared/errors.js';
import { onAbort, pause } from '../../shared/turns.js';
import { examplesIn, Feed } from './feed.js';
import { Line } from './line.js';
import type { Emitted, StartWorker } from './messages.js';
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

const ELIGIBLE_EVERY_MS = 5000;

/** All of a proposal that the server decides. If any of it changes, an approval no longer holds. */
export const termsOf = (proposal: Proposal) => JSON.stringify({ ...proposal, examples: undefined });

/** One stretch with the server, from joining or resuming to the end or a pause. */
interface Visit {
  ended?: { error?: Error };
}

/**
 * The part of a client that lives on the app's thread. It only passes messages, and decides when the worker may be with
 * the server.
 */
export class Facade implements Client {
  readonly #listeners = new Set<{ name: string; listener(event: never): void }>();
  #started: { line: Line; feed: Feed } | undefined;
  #closed = false;
  #paused = false;
  #joining: JoinOptions | undefined;
  /** Has `join` look again at how things stand. */
  #changed = () => {};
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
    if (this.#joining) throw inputError('This client has already joined a server.');
    const { line, feed } = this.#start();
    const { signal, name, group, policy, once, eligible, approve } = options;
    const over = new AbortController();
    const stopListening = onAbort(signal, () => this.#changed());
    let [allowed, resting] = [!eligible, false];
    let visit = undefined as Visit | undefined;
    const leave = () => {
      if (visit) line.call('leave').catch(() => {});
      visit = undefined;
    };
    this.#joining = options;
    if (feed.isEmpty)
      this.#emit({ event: 'warning', message: 'The client has no data, and joins once add() has given it some.' });
    if (eligible) {
      void this.#poll(options, over.signal, (answer) => {
        allowed = answer;
        this.#changed();
      });
    }
    try {
      for (
        ;
        ;
        await new Promise<void>((resolve) => {
          this.#changed = resolve;
        })
      ) {
        signal?.throwIfAborted();
        if (visit?.ended && !visit.ended.error) return;
        const trouble = visit?.ended?.error ?? feed.failure ?? line.stopped;
        if (trouble) throw trouble;
        if (this.#paused || !allowed) {
          if (visit) this.#emit({ event: 'paused' });
          resting ||= visit !== undefined;
          leave();
        } else if (!visit && feed.ready) {
          if (resting) this.#emit({ event: 'resumed' });
          const current: Visit = {};
          const end = (ended: Visit['ended']) => {
            current.ended = ended;
            this.#changed();
          };
          [visit, resting] = [current, false];
          line.call('join', invitation, { name, group, policy, once }, approve !== undefined).then(
            () => end({}),
            (error) => end({ error }),
          );
        }
      }
    } finally {
      leave();
      over.abort();
      stopListening();
      this.#joining = undefined;
      this.#approvals.clear();
    }
  }

  add(examples: Iterable<Example> | Arrays): void {
    const { data } = this.options;
    if (typeof data === 'string' || (data && 'arrayBuffer' in data))
      throw inputError('A client that reads a file cannot be added to.');
    void this.#start().feed.add([...examplesIn(examples)]);
  }

  pause(): void {
    this.#paused = true;
    this.#changed();
  }

  resume(): void {
    this.#paused = false;
    this.#changed();
  }

  async predict(examples: readonly (Example | ArrayLike<number>)[], options: ModelChoice = {}) {
    const spelt = examples.map((each) => (Array.isArray(each) || ArrayBuffer.isView(each) ? { features: each } : each));
    return this.#start().line.call('predict', spelt, options);
  }

  async complete(prompts: readonly string[], options: CompleteOptions = {}) {
    return this.#start().line.call('complete', prompts, options);
  }

  async rank(queries: readonly Example[], options: RankOptions = {}) {
    const { line, feed } = this.#start();
    await feed.delivered;
    return line.call('rank', queries, options);
  }

  async anonymize(texts: readonly string[], options: AnonymizeOptions = {}) {
    return this.#start().line.call('anonymize', texts, options);
  }

  async route(questions: readonly Example[], options: RouteOptions = {}) {
    const { line, feed } = this.#start();
    await feed.delivered;
    return line.call('route', questions, options);
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#started?.feed.close();
    const closing = this.#started?.line.close();
    this.#changed();
    await closing;
  }

  /** The worker starts when it is first needed. */
  #start() {
    if (this.#closed) throw inputError('The client was closed.');
    if (this.#started) return this.#started;
    const { state, shape, columns, labels, backend, threads, llm, plugins = [] } = this.options;
    const line = new Line(this.startWorker, this.options, {
      onEvent: (event) => this.#emit(event),
      onProposal: (proposal) => void this.#consider(proposal),
    });
    const feed = new Feed(this.options, line, () => this.#changed());
    line
      .call('configure', { state, shape, columns, labels, backend, threads, llm, plugins: plugins.map(String) })
      .catch(() => {});
    void feed.begin();
    this.#started = { line, feed };
    return this.#started;
  }

  async #poll(
    { eligible, eligibleEveryMs = ELIGIBLE_EVERY_MS }: JoinOptions,
    over: AbortSignal,
    onAnswer: (allowed: boolean) => void,
  ) {
    for (; !over.aborted; await pause(eligibleEveryMs, over))
      onAnswer(await this.#askApp('eligible', () => eligible?.()));
  }

  async #consider(proposal: Proposal): Promise<void> {
    const terms = termsOf(proposal);
    const approved = this.#approvals.get(terms) ?? this.#askApp('approve', () => this.#joining?.approve?.(proposal));
    this.#approvals.set(terms, approved);
    await this.#started?.line.call('decide', proposal.runId, await approved).catch(() => {});
  }

  /** A callback that throws has said no. */
  async #askApp(name: string, ask: () => unknown): Promise<boolean> {
    try {
      return Boolean(await ask());
    } catch (error) {
      this.#emit({ event: 'warning', message: `${name}() threw: ${messageOf(error)}` });
      return false;
    }
  }

  /** Each listener has a turn of its own, so that one which throws or pauses does not disturb the client. */
  #emit({ event, ...details }: Emitted): void {
    for (const { name, listener } of this.#listeners)
      if (name === event) queueMicrotask(() => listener(details as never));
  }
}
