/** Runs async functions one at a time, in the order given. One that fails does not stop the next. */
export class Mutex {
  #tail: Promise<unknown> = Promise.resolve();

  runExclusive<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#tail.then(work);
    this.#tail = result.catch(() => {});
    return result;
  }

  /** Resolves when all the work given so far has ended. */
  async idle(): Promise<void> {
    await this.#tail;
  }
}
