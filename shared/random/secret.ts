import { range } from '../math.js';

/** `crypto.getRandomValues` gives at most 65,536 bytes in one call. */
const BUFFER_WORDS = 2 ** 14;

/** Draws from the platform's cryptographic generator, for what nobody may predict or repeat: noise and secret cohorts. */
export class SecretRandom {
  readonly #buffer = new Uint32Array(BUFFER_WORDS);
  #used = BUFFER_WORDS;

  /** In (0, 1), with 52 random bits. */
  uniform(): number {
    if (this.#used === BUFFER_WORDS) {
      crypto.getRandomValues(this.#buffer);
      this.#used = 0;
    }
    const high = this.#buffer[this.#used++] >>> 12;
    const low = this.#buffer[this.#used++];
    return (high * 2 ** 32 + low + 0.5) / 2 ** 52;
  }

  normal(): number {
    return Math.sqrt(-2 * Math.log(this.uniform())) * Math.cos(2 * Math.PI * this.uniform());
  }

  shuffled<T>(items: readonly T[]): T[] {
    const keys = items.map(() => this.uniform());
    return range(items.length)
      .sort((a, b) => keys[a] - keys[b])
      .map((i) => items[i]);
  }
}
