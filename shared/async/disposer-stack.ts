/** What to undo, last first. */
export class DisposerStack {
  readonly #disposers: (() => unknown)[] = [];

  /** Runs `open`, and undoes what it has done if it throws. Otherwise that is up to whoever it hands the clean-ups to. */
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
