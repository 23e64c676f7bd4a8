import type { Job } from '../../federation/job.js';
import { inputError } from '../../shared/errors.js';
import type { KeyValueStore } from '../state/key-value-store.js';
import { appendableSource } from './appendable-source.js';
import { deleteStoredExamples, ExampleStore } from './example-store.js';
import { storedSource } from './stored-source.js';
import type { Example } from './types.js';
import type { WorkerSettings } from './worker-messages.js';

/** Holds a lock during `work`, or throws if another client has it. */
type WithLock = (work: () => Promise<void>) => Promise<void>;

/** The examples that an app has given its worker: all of them, or with `maxStoredExamples` the newest, stored. */
export class AppExamples {
  #unstored: Example[] = [];
  #stored: ExampleStore | undefined;
  /** The numbers of those that a run could not take. */
  #rejected = new Set<number>();
  /** Set while this client has the stored examples to itself, which is until its worker ends. */
  #unlock: (() => void) | undefined;

  constructor(
    private readonly settings: WorkerSettings,
    private readonly store: KeyValueStore,
    private readonly withLock: WithLock,
  ) {}

  /** Reads the stored examples, and gives their number. */
  async open(capacity: number): Promise<number> {
    await this.#lock();
    this.#stored = await ExampleStore.open(this.store, capacity);
    return this.#stored.end - this.#stored.first;
  }

  add(examples: readonly Example[]): void {
    if (this.settings.maxStoredExamples === undefined) this.#unstored.push(...examples);
    else this.stored.add(examples);
    for (const number of this.#rejected) if (number < (this.#stored?.first ?? 0)) this.#rejected.delete(number);
  }

  get stored(): ExampleStore {
    if (!this.#stored) throw inputError('The stored examples could not be opened.');
    return this.#stored;
  }

  async clear(): Promise<void> {
    const { maxStoredExamples } = this.settings;
    this.#unstored = [];
    this.#rejected = new Set();
    if (maxStoredExamples === undefined) return this.withLock(() => deleteStoredExamples(this.store));
    await this.#lock();
    // A write that is under way would bring examples back.
    await this.#stored?.save().catch(() => {});
    await deleteStoredExamples(this.store);
    await this.open(maxStoredExamples);
  }

  /** All of them, and the places among them of those that a run could not take. */
  list(): { examples: readonly Example[]; rejected: ReadonlySet<number> } {
    if (this.settings.maxStoredExamples === undefined) return { examples: this.#unstored, rejected: this.#rejected };
    const { first } = this.stored;
    return { examples: this.stored.list(), rejected: new Set([...this.#rejected].map((number) => number - first)) };
  }

  /** The examples as one job needs them. `warn` is told once of each that is left out. */
  createSource(job: Job, name: string, warn: (message: string) => void) {
    const rejected = this.#rejected;
    const onRejected = (number: number, reason: string) => {
      if (!rejected.has(number)) warn(`${reason} It is left out.`);
      rejected.add(number);
    };
    const source =
      this.settings.maxStoredExamples === undefined
        ? appendableSource(this.#unstored, this.settings, job, name, onRejected, rejected)
        : storedSource(this.stored, this.settings, job, name, onRejected);
    return { ...source, hasRejectedRows: () => rejected.size > 0 };
  }

  async #lock(): Promise<void> {
    if (this.#unlock) return;
    await new Promise<void>((onLocked, onRefused) => {
      const holdLock = () =>
        new Promise<void>((unlock) => {
          this.#unlock = unlock;
          onLocked();
        });
      this.withLock(holdLock).catch(onRefused);
    });
  }
}
