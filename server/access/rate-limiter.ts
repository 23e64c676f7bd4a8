export interface Rate {
  readonly perSecond: number;
  readonly burst: number;
}

const SWEEP_MS = 60_000;

/** A token bucket for each caller. */
export class RateLimiter {
  /** When each bucket will be full again. One that is full is forgotten. */
  readonly #fullAt = new Map<string, number>();
  #sweptAt = 0;

  constructor(
    readonly rate: Rate,
    private readonly nowMs = () => performance.now(),
  ) {}

  /** Takes a token from the caller's bucket. Returns false if it is empty. */
  tryAcquire(caller: string): boolean {
    const now = this.nowMs();
    const costMs = 1000 / this.rate.perSecond;
    if (now - this.#sweptAt > SWEEP_MS) {
      for (const [bucket, fullAt] of this.#fullAt) if (fullAt <= now) this.#fullAt.delete(bucket);
      this.#sweptAt = now;
    }
    const owedMs = Math.max(0, (this.#fullAt.get(caller) ?? 0) - now) + costMs;
    if (owedMs > this.rate.burst * costMs) return false;
    this.#fullAt.set(caller, now + owedMs);
    return true;
  }
}
