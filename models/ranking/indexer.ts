/**
 * Gives each distinct value an index, in order of first use. A batch can then encode an item once and refer to it by
 * index.
 */
export class Indexer<T> {
  readonly #indices = new Map<T, number>();

  /** Returns the index of `value`, which is the next free one if the value is new. */
  readonly intern = (value: T): number => {
    if (!this.#indices.has(value)) this.#indices.set(value, this.#indices.size);
    return this.#indices.get(value) as number;
  };

  /** The distinct values, by index. */
  get values(): T[] {
    return [...this.#indices.keys()];
  }
}
