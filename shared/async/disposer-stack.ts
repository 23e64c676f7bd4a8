/** Clean-up functions, which run in the reverse of the order in which they were added. */
export class DisposerStack {
  readonly #disposers: (() => unknown)[] = [];

  /** Runs `open`, and disposes of what it added if it throws. If it succeeds, disposing is up to the caller. */
  static async disposeOnError<T>(open: (disposers: DisposerStack) => Promise<T>): Promise<T> {
    const disposers = new DisposerStack();
    try {
      return await open(disposers);
    } catch (error) {
      await disposers.dispose();
      throw error;
    }
  }

  add(disposer: () => unknown): void {
    this.#disposers.push(disposer);
  }

  async dispose(): Promise<void> {
    while (this.#disposers.length) await this.#disposers.pop()?.();
  }
}
