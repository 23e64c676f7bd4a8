/** What to undo, last first. */
export class CleanUps {
  readonly #steps: (() => unknown)[] = [];

  /** Runs `open`, and undoes what it has done if it throws. Otherwise that is up to whoever it hands the clean-ups to. */
  static async onFailure<T>(open: (cleanUps: CleanUps) => Promise<T>): Promise<T> {
    const cleanUps = new CleanUps();
    try {
      return await open(cleanUps);
    } catch (error) {
      await cleanUps.run();
      throw error;
    }
  }

  add(step: () => unknown): void {
    this.#steps.push(step);
  }

  async run(): Promise<void> {
    while (this.#steps.length) await this.#steps.pop()?.();
  }
}
