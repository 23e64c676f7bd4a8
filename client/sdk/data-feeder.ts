import { inputError } from '../../shared/errors.js';
import type { Arrays, ClientOptions, Example, FileLike, FolderLike } from './types.js';
import type { ReadFile } from './worker-messages.js';
import type { WorkerRpc } from './worker-rpc.js';

/** Small enough that copying one message to the worker does not block the app's thread for long. */
const EXAMPLES_PER_MESSAGE = 256;
const DEFAULT_MIN_STREAMED_EXAMPLES = 100;

export const isFileOrPath = (data: NonNullable<ClientOptions['data']>): data is string | FileLike | FolderLike =>
  typeof data === 'string' || 'arrayBuffer' in data || 'files' in data;

/** A folder's files cross to the worker as they are, and are read there one at a time. */
export const toReadFile = async (data: FileLike | FolderLike): Promise<ReadFile> =>
  'files' in data ? data : { name: data.name ?? 'the file', bytes: new Uint8Array(await data.arrayBuffer()) };

export function* iterateExamples(data: Iterable<Example> | Arrays): Generator<Example> {
  if (Symbol.iterator in data) return yield* data;
  const { features, labels } = data;
  if (!features || features.length !== labels?.length)
    throw inputError('Data must be examples, a file, or { features, labels } with a label for each row of features.');
  for (let row = 0; row < features.length; row++) yield { features: features[row], label: labels[row] };
}

/** Throws unless the options about examples make sense together. */
export function checkExampleOptions({ data, minExamples = 1, maxStoredExamples }: ClientOptions): void {
  if (maxStoredExamples === undefined) return;
  if (!Number.isSafeInteger(maxStoredExamples) || maxStoredExamples < 1)
    throw inputError(`maxStoredExamples must be a whole number above 0, not ${maxStoredExamples}.`);
  if (minExamples > maxStoredExamples)
    throw inputError(`minExamples is ${minExamples}, and maxStoredExamples keeps only ${maxStoredExamples}.`);
  if (data && isFileOrPath(data))
    throw inputError('A client that reads a file stores no examples. Leave out maxStoredExamples.');
}

export interface FeederListeners {
  /** `ready` or `failure` may have changed. */
  onChange(): void;
  onFailure(error: unknown): void;
}

/** Sends the app's data to the worker, in small batches. */
export class DataFeeder {
  /** The first error from reading, sending or storing the data. */
  failure: unknown;
  /** How many examples the worker has, not counting that old ones may have gone. */
  count = 0;
  #wasGivenData = false;
  #ended = false;
  #queued: Promise<void> = Promise.resolve();
  #saved: Promise<void> = Promise.resolve();
  #fileSent: Promise<void> | undefined;
  #stream: AsyncIterator<Example> | undefined;
  #resumeStream = () => {};
  /** The error from reading a file or a stream. */
  #sourceFailure: unknown;
  #closed = false;
  /** Whether a client that stores examples has yet to take in those from before, and its `data`. */
  #opening = false;

  constructor(
    private readonly options: ClientOptions,
    private readonly rpc: WorkerRpc,
    private readonly listeners: FeederListeners,
  ) {}

  get minExamples(): number {
    const { minExamples, maxStoredExamples = Infinity } = this.options;
    return minExamples ?? (this.#stream ? Math.min(DEFAULT_MIN_STREAMED_EXAMPLES, maxStoredExamples) : 1);
  }

  /** Whether there is enough to join with. */
  get ready(): boolean {
    return this.#ended || (!this.#opening && this.count >= this.minExamples);
  }

  /** Whether the app has given nothing so far, and nothing was stored. */
  get isEmpty(): boolean {
    return !this.#wasGivenData && !this.#opening && this.count === 0 && !this.failure;
  }

  /** Resolves once the worker has everything given so far. It does not wait for a stream to end. */
  get delivered(): Promise<unknown> {
    return Promise.all([this.#fileSent, this.#queued]);
  }

  begin(): void {
    const { data, maxStoredExamples, minExamples } = this.options;
    this.#wasGivenData = data !== undefined;
    try {
      if (data !== undefined && isFileOrPath(data)) {
        this.#fileSent = this.#sendFile(data);
        this.#endAfter(this.#fileSent);
        return;
      }
      const isStream = data !== undefined && Symbol.asyncIterator in data;
      const inMemory = data === undefined || isStream ? undefined : iterateExamples(data);
      if (maxStoredExamples !== undefined) this.#openStore(maxStoredExamples, inMemory ?? []);
      else if (inMemory) void this.add(inMemory);
      if (isStream) this.#endAfter(this.#consumeStream(data));
      // With `minExamples`, examples in memory are not the end: the app may still call `add`.
      if (inMemory && minExamples === undefined) void this.#end();
    } catch (error) {
      this.#fail(error);
    }
  }

  /** Queues examples for the worker. They count towards `ready` only when all of them have arrived. */
  add(examples: Iterable<Example>): Promise<void> {
    this.#wasGivenData = true;
    return this.#enqueue(async () => {
      const count = await this.#send('add', examples);
      this.count += count;
      this.#save();
    });
  }

  /** Deletes all the examples given so far. */
  clear(): Promise<void> {
    this.#wasGivenData = this.#fileSent !== undefined;
    const cleared = this.#queued.then(async () => {
      if (!this.#fileSent) this.#ended = false;
      this.count = 0;
      // A running session must end before its examples do.
      this.listeners.onChange();
      await this.#saved;
      await this.rpc.call('clearExamples');
      // Clearing is the way out of a damaged store. It cannot mend a file or a stream.
      this.failure = this.#sourceFailure;
      this.#resumeStream();
    });
    this.#queued = cleared.catch(() => {});
    return cleared;
  }

  /** Stops reading a stream. Resolves once the examples given so far are stored, if the client stores any. */
  async close(): Promise<void> {
    this.#closed = true;
    void this.#stream?.return?.().catch(() => {});
    if (this.options.maxStoredExamples === undefined) return;
    await this.#queued;
    await this.#saved;
  }

  #openStore(capacity: number, inMemory: Iterable<Example>): void {
    this.#opening = true;
    void this.#enqueue(async () => {
      try {
        await this.rpc.call('openExamples', capacity);
        await this.#send('stage', inMemory);
        this.count = await this.rpc.call('addStaged');
        this.#save();
      } finally {
        this.#opening = false;
      }
    });
  }

  /** The queue does not wait for the disk, so that one write can cover many calls of `add`. */
  #save(): void {
    if (this.options.maxStoredExamples === undefined) return;
    this.#saved = this.rpc.call('saveExamples').catch((error) => this.#fail(error));
  }

  async #send(call: 'add' | 'stage', examples: Iterable<Example>): Promise<number> {
    let batch: Example[] = [];
    let count = 0;
    for (const example of examples) {
      count++;
      batch.push(example);
      if (batch.length < EXAMPLES_PER_MESSAGE) continue;
      await this.rpc.call(call, batch);
      batch = [];
    }
    await this.rpc.call(call, batch);
    return count;
  }

  async #sendFile(data: string | FileLike | FolderLike): Promise<void> {
    await this.rpc.call('useFile', typeof data === 'string' ? data : await toReadFile(data));
  }

  /** A stream waits while the client has a failure, which only `clear` ends. */
  async #consumeStream(data: AsyncIterable<Example>): Promise<void> {
    this.#stream = data[Symbol.asyncIterator]();
    for (let next = await this.#stream.next(); !next.done; next = await this.#stream.next()) {
      while (this.failure && !this.#closed)
        await new Promise<void>((resolve) => {
          this.#resumeStream = resolve;
        });
      if (this.#closed) return;
      await this.add([next.value]);
    }
  }

  /** Marks the end of `data`, once all that is queued has been sent. */
  #end(): Promise<void> {
    return this.#enqueue(async () => {
      this.#ended = true;
    });
  }

  #endAfter(reading: Promise<void>): void {
    reading.then(
      () => this.#end(),
      (error) => {
        this.#sourceFailure = error;
        this.#fail(error);
      },
    );
  }

  #enqueue(work: () => Promise<void>): Promise<void> {
    this.#queued = this.#queued.then(work).then(this.listeners.onChange, (error) => this.#fail(error));
    return this.#queued;
  }

  #fail(error: unknown): void {
    if (!this.failure) this.listeners.onFailure(error);
    this.failure ??= error;
    this.listeners.onChange();
  }
}
