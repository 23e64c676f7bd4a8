import { inputError } from '../../shared/errors.js';
import type { Arrays, ClientOptions, Example, FileLike } from './types.js';
import type { WorkerRpc } from './worker-rpc.js';

/** Small enough that copying one message to the worker does not block the app's thread for long. */
const EXAMPLES_PER_MESSAGE = 256;
const DEFAULT_MIN_STREAMED_EXAMPLES = 100;

export const isFileOrPath = (data: NonNullable<ClientOptions['data']>): data is string | FileLike =>
  typeof data === 'string' || 'arrayBuffer' in data;

export function* iterateExamples(data: Iterable<Example> | Arrays): Generator<Example> {
  if (Symbol.iterator in data) return yield* data;
  const { features, labels } = data;
  if (!features || features.length !== labels?.length)
    throw inputError('Data must be examples, a file, or { features, labels } with a label for each row of features.');
  for (let row = 0; row < features.length; row++) yield { features: features[row], label: labels[row] };
}

/** Sends the app's data to the worker, in small batches. */
export class DataFeeder {
  /** The first error from reading or sending the data. */
  failure: unknown;
  /** Whether the app has given nothing so far. */
  isEmpty = true;
  #count = 0;
  #ended = false;
  #queued: Promise<void> = Promise.resolve();
  #fileSent: Promise<void> | undefined;
  #stream: AsyncIterator<Example> | undefined;

  constructor(
    private readonly options: ClientOptions,
    private readonly rpc: WorkerRpc,
    private readonly onChange: () => void,
  ) {}

  /** Whether there is enough to join with. */
  get ready(): boolean {
    const { minExamples = this.#stream ? DEFAULT_MIN_STREAMED_EXAMPLES : 1 } = this.options;
    return this.#ended || this.#count >= minExamples;
  }

  /** Resolves once the worker has everything given so far. It does not wait for a stream to end. */
  get delivered(): Promise<unknown> {
    return Promise.all([this.#fileSent, this.#queued]);
  }

  async #sendFile(data: string | FileLike): Promise<void> {
    const source =
      typeof data === 'string'
        ? data
        : { name: data.name ?? 'the file', bytes: new Uint8Array(await data.arrayBuffer()) };
    await this.rpc.call('useFile', source);
  }

  async begin(): Promise<void> {
    const { data } = this.options;
    if (data === undefined) return;
    this.isEmpty = false;
    try {
      if (isFileOrPath(data)) {
        this.#fileSent = this.#sendFile(data);
        await this.#fileSent;
        this.#ended = true;
      } else if (Symbol.asyncIterator in data) {
        await this.#consumeStream(data);
        this.#ended = true;
      } else {
        await this.add(iterateExamples(data));
        // With `minExamples`, examples in memory are not the end: the app may still call `add`.
        this.#ended = this.options.minExamples === undefined;
      }
    } catch (error) {
      this.failure ??= error;
    }
    this.onChange();
  }

  /** Queues examples for the worker. They count towards `ready` only when all of them have arrived. */
  add(examples: Iterable<Example>): Promise<void> {
    this.isEmpty = false;
    this.#queued = this.#queued
      .then(async () => {
        let batch: Example[] = [];
        let count = 0;
        for (const example of examples) {
          count++;
          batch.push(example);
          if (batch.length < EXAMPLES_PER_MESSAGE) continue;
          await this.rpc.call('add', batch);
          batch = [];
        }
        await this.rpc.call('add', batch);
        this.#count += count;
      })
      .catch((error) => {
        this.failure ??= error;
      })
      .then(this.onChange);
    return this.#queued;
  }

  close(): void {
    void this.#stream?.return?.().catch(() => {});
  }

  async #consumeStream(data: AsyncIterable<Example>): Promise<void> {
    this.#stream = data[Symbol.asyncIterator]();
    for (let next = await this.#stream.next(); !next.done && !this.failure; next = await this.#stream.next())
      await this.add([next.value]);
  }
}
