import type { Caller } from '../access/authenticator.js';

/** The callers that are asking for a job. They have no session yet, so one that stops asking is taken to have gone. */
export class WaitingCallers {
  /** By owner, oldest first. */
  readonly #asked = new Map<string, { caller: Caller; atMs: number }>();

  constructor(private readonly maxSilenceMs: number) {}

  add(caller: Caller): void {
    this.remove(caller);
    this.#asked.set(caller.owner, { caller, atMs: performance.now() });
    this.#forgetSilent();
  }

  remove({ owner }: Caller): void {
    this.#asked.delete(owner);
  }

  list(): Caller[] {
    this.#forgetSilent();
    return [...this.#asked.values()].map(({ caller }) => caller);
  }

  #forgetSilent(): void {
    for (const { caller, atMs } of this.#asked.values()) {
      if (performance.now() - atMs < this.maxSilenceMs) return;
      this.remove(caller);
    }
  }
}
