import { range, total } from '../math.js';

/** Murmur3's finaliser: every input bit affects every output bit. */
export function mix32(value: number): number {
  let x = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
  return (x ^ (x >>> 16)) >>> 0;
}

/** FNV-1a over code units, then mixed. For seeds and hashed features, never for secrets. */
export function hashText(text: string, salt = 0): number {
  let hash = 0x811c9dc5 ^ mix32(salt);
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return mix32(hash);
}

/**
 * A repeatable stream (sfc32) named by a key such as (seed, round, client, purpose). No stream depends on how much was
 * drawn from another, which is why results do not depend on scheduling. Anyone can predict it: never use it for secrets.
 */
export class SeededRandom {
  readonly #key: readonly (string | number)[];
  readonly #state: Int32Array;

  constructor(...key: (string | number)[]) {
    this.#key = key;
    const text = JSON.stringify(key);
    this.#state = Int32Array.from(range(4), (lane) => hashText(text, lane));
    for (let i = 0; i < 12; i++) this.uint32();
  }

  /** An independent stream whose key extends this one's. */
  fork(...purpose: (string | number)[]): SeededRandom {
    return new SeededRandom(...this.#key, ...purpose);
  }

  uint32(): number {
    const s = this.#state;
    const result = (s[0] + s[1] + s[3]++) | 0;
    s[0] = s[1] ^ (s[1] >>> 9);
    s[1] = s[2] + (s[2] << 3);
    s[2] = ((s[2] << 21) | (s[2] >>> 11)) + result;
    return result >>> 0;
  }

  /** In (0, 1), so that its logarithm is finite. */
  uniform(): number {
    return (this.uint32() + 0.5) / 2 ** 32;
  }

  /** An integer in [0, limit). */
  below(limit: number): number {
    return Math.floor(this.uniform() * limit);
  }

  normal(): number {
    return Math.sqrt(-2 * Math.log(this.uniform())) * Math.cos(2 * Math.PI * this.uniform());
  }

  /** A standard Gumbel variate. Adding one to each logit and taking the argmax samples from their softmax. */
  gumbel(): number {
    return -Math.log(-Math.log(this.uniform()));
  }

  /** `count` items without replacement, in random order, by a partial Fisher-Yates shuffle. */
  sample<T>(items: readonly T[], count: number): T[] {
    const sampleSize = Math.min(count, items.length);
    // For a small sample the pool is sparse and holds only the swapped positions, which saves copying every item.
    const pool: T[] = sampleSize * 16 < items.length ? [] : [...items];
    const itemAt = (index: number) => (index in pool ? pool[index] : items[index]);
    for (let i = 0; i < sampleSize; i++) {
      const j = i + this.below(items.length - i);
      const displaced = itemAt(i);
      pool[i] = itemAt(j);
      pool[j] = displaced;
    }
    return pool.slice(0, sampleSize);
  }

  shuffled<T>(items: readonly T[]): T[] {
    return this.sample(items, items.length);
  }

  /**
   * Proportions from a symmetric Dirichlet distribution. They are drawn in log space, since a small `alpha` underflows
   * every gamma variate.
   */
  dirichlet(alpha: number, count: number): number[] {
    const logVariates = range(count).map(() => this.#logGamma(alpha));
    const largest = logVariates.reduce((a, b) => Math.max(a, b));
    const weights = logVariates.map((value) => Math.exp(value - largest));
    const sum = total(weights);
    return weights.map((weight) => weight / sum);
  }

  /** The logarithm of a gamma variate, by Marsaglia and Tsang's method. */
  #logGamma(shape: number): number {
    if (shape < 1) return this.#logGamma(shape + 1) + Math.log(this.uniform()) / shape;
    const d = shape - 1 / 3;
    for (;;) {
      const x = this.normal();
      const v = (1 + x / Math.sqrt(9 * d)) ** 3;
      if (v > 0 && Math.log(this.uniform()) < (x * x) / 2 + d - d * v + d * Math.log(v)) return Math.log(d * v);
    }
  }
}
