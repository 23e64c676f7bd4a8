import { Mutex } from '../../shared/async/mutex.js';
import { sha256 } from '../../shared/digest.js';
import { DamagedFileError } from '../../shared/errors.js';
import { encodeTree } from '../../shared/tensor/tree-codec.js';
import { readTree, writeTree } from '../state/checksummed-files.js';
import type { KeyValueStore } from '../state/key-value-store.js';
import { decodeExample, type EncodedExample, encodeExample } from './example-codec.js';
import type { Example } from './types.js';

const FORMAT = 1;
/** Example `n` is in the file named `n / EXAMPLES_PER_FILE`, rounded down, so that adding one rewrites few others. */
const EXAMPLES_PER_FILE = 64;
/** Holds the digest of the last `data` that the app gave in memory. */
const INITIAL_DATA_FILE = 'initial';

interface ExampleFile {
  readonly first: number;
  readonly examples: readonly EncodedExample[];
}

/** The newest examples of an app. Each has a number, which counts up in the order of adding and never changes. */
export interface ExampleWindow {
  /** The oldest one's number. */
  readonly first: number;
  /** The number that the next one will get. */
  readonly end: number;
  /** Oldest first. */
  list(): Example[];
}

const isExampleFile = (name: string) => /^\d+$/.test(name);

const listExampleFiles = async (store: KeyValueStore) =>
  (await store.list())
    .filter(isExampleFile)
    .map(Number)
    .sort((a, b) => a - b);

/** A write that was cut off leaves a temporary file, whose examples would otherwise never go. */
async function deleteLeftovers(store: KeyValueStore): Promise<void> {
  for (const name of await store.list())
    if (!isExampleFile(name) && name !== INITIAL_DATA_FILE) await store.delete(name);
}

const damagedError = (problem: string) =>
  new DamagedFileError(`${problem} Or call clearExamples() to start again with no stored examples.`);

async function readVersioned<Content>(store: KeyValueStore, name: string): Promise<Content | undefined> {
  const content = await readTree<Content & { format: number }>(store, name).catch((error) => {
    throw error instanceof DamagedFileError ? damagedError(error.message) : error;
  });
  if (content && content.format !== FORMAT)
    throw damagedError(`${store.locate(name)} has format ${content.format}, and this Covey reads ${FORMAT}. Upgrade.`);
  return content;
}

/** Deletes every stored example, whether or not it can be read. */
export async function deleteStoredExamples(store: KeyValueStore): Promise<void> {
  await store.delete(INITIAL_DATA_FILE);
  for (const file of await listExampleFiles(store)) await store.delete(String(file));
  await deleteLeftovers(store);
}

/** Keeps the newest `capacity` examples, in memory and in a store that nothing else writes to. */
export class ExampleStore implements ExampleWindow {
  first = 0;
  end = 0;
  readonly #examples = new Map<number, EncodedExample>();
  /** For each file, the numbers that it was last written with. */
  readonly #savedRanges = new Map<number, string>();
  #initialDigest = '';
  #savedInitialDigest = '';
  #staged = { digest: '', examples: [] as EncodedExample[] };
  readonly #saving = new Mutex();

  private constructor(
    private readonly store: KeyValueStore,
    private readonly capacity: number,
  ) {}

  /** Throws a `DamagedFileError` that names a file that is damaged or missing, and changes nothing. */
  static async open(store: KeyValueStore, capacity: number): Promise<ExampleStore> {
    const opened = new ExampleStore(store, capacity);
    await opened.#load();
    await deleteLeftovers(store);
    return opened;
  }

  list(): Example[] {
    return [...this.#examples.values()].map(decodeExample);
  }

  /** Takes all of these or, if one cannot be stored, none. They outlast the process once `save` has resolved. */
  add(examples: readonly Example[]): void {
    this.#append(examples.map(encodeExample));
  }

  /** Takes a part of the `data` that the app has in memory, for `addStaged`. */
  async stage(examples: readonly Example[]): Promise<void> {
    const encoded = examples.map(encodeExample);
    this.#staged = {
      digest: await sha256(encodeTree([this.#staged.digest, encoded])),
      examples: this.#staged.examples.concat(encoded).slice(-this.capacity),
    };
  }

  /** An app that gives the same `data` at every start would otherwise fill the store with copies of it. */
  addStaged(): void {
    const { digest, examples } = this.#staged;
    this.#staged = { digest: '', examples: [] };
    if (examples.length === 0 || digest === this.#initialDigest) return;
    this.#append(examples);
    this.#initialDigest = digest;
  }

  /** Writes what has changed. One call covers all that was added while it waited for the call before. */
  save(): Promise<void> {
    return this.#saving.runExclusive(async () => {
      const digest = this.#initialDigest;
      const { expired, changed } = this.#listChanges();
      // In this order, a crash at any point leaves examples with no gap in their numbers.
      for (const file of expired) {
        await this.store.delete(String(file));
        this.#savedRanges.delete(file);
      }
      for (const [file, content] of changed) {
        await writeTree(this.store, String(file), { format: FORMAT, ...content });
        this.#savedRanges.set(file, String([content.first, content.first + content.examples.length]));
      }
      if (digest === this.#savedInitialDigest) return;
      await writeTree(this.store, INITIAL_DATA_FILE, { format: FORMAT, digest });
      this.#savedInitialDigest = digest;
    });
  }

  #listChanges() {
    const firstFile = Math.floor(this.first / EXAMPLES_PER_FILE);
    const changed = new Map<number, ExampleFile>();
    for (let file = firstFile; file * EXAMPLES_PER_FILE < this.end; file++) {
      const first = Math.max(this.first, file * EXAMPLES_PER_FILE);
      const end = Math.min(this.end, (file + 1) * EXAMPLES_PER_FILE);
      if (this.#savedRanges.get(file) === String([first, end])) continue;
      const examples = Array.from({ length: end - first }, (_, i) => this.#examples.get(first + i) as EncodedExample);
      changed.set(file, { first, examples });
    }
    return { expired: [...this.#savedRanges.keys()].filter((file) => file < firstFile), changed };
  }

  #append(examples: readonly EncodedExample[]): void {
    for (const example of examples) this.#examples.set(this.end++, example);
    while (this.#examples.size > this.capacity) this.#examples.delete(this.first++);
  }

  async #load(): Promise<void> {
    const { store } = this;
    for (const file of await listExampleFiles(store)) {
      const { first, examples } = (await readVersioned<ExampleFile>(store, String(file))) as ExampleFile;
      if (this.#savedRanges.size === 0) {
        this.first = first;
        this.end = first;
      }
      if (first !== this.end)
        throw damagedError(
          `${store.locate(String(Math.floor(this.end / EXAMPLES_PER_FILE)))} is missing or out of date. Restore it from a backup.`,
        );
      this.#append(examples);
      this.#savedRanges.set(file, String([first, this.end]));
    }
    this.#initialDigest = (await readVersioned<{ digest: string }>(store, INITIAL_DATA_FILE))?.digest ?? '';
    this.#savedInitialDigest = this.#initialDigest;
  }
}
