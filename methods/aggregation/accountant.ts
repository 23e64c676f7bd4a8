import { range } from '../../shared/records.js';

/**
 * Rounds that are alike: each client takes part with the chance `q`, and the noise is `noiseMultiplier` times what one
 * can add.
 */
export interface Releases {
  readonly q: number;
  readonly noiseMultiplier: number;
  readonly count: number;
}

const ORDERS = range(255).map((i) => i + 2);

/**
 * The Rényi divergence of one round at a whole order: Mironov et al., "Rényi Differential Privacy of the Sampled
 * Gaussian Mechanism", 2019.
 */
function divergence(order: number, { q, noiseMultiplier }: Releases): number {
  const variance = 2 * noiseMultiplier ** 2;
  if (q === 1) return order / variance;
  let logChoose = 0;
  const logs = range(order + 1).map((i) => {
    if (i > 0) logChoose += Math.log((order - i + 1) / i);
    return logChoose + (order - i) * Math.log1p(-q) + i * Math.log(q) + (i * i - i) / variance;
  });
  const largest = Math.max(...logs);
  return (largest + Math.log(logs.reduce((sum, each) => sum + Math.exp(each - largest), 0))) / (order - 1);
}

/** The epsilon at which all these releases together are private, but for a chance of `delta`. */
export function epsilonOf(releases: readonly Releases[], delta: number): number {
  const made = releases.filter(({ count }) => count > 0);
  if (made.length === 0) return 0;
  const bounds = ORDERS.map((order) => {
    const spent = made.reduce((sum, each) => sum + each.count * divergence(order, each), 0);
    return spent + Math.log1p(-1 / order) - Math.log(delta * order) / (order - 1);
  });
  return Math.max(0, Math.min(...bounds));
}

/** The least noise, to a part in a million, at which `spends` is within `epsilon`. Nothing, if no noise is enough. */
export function noiseFor(epsilon: number, spends: (noiseMultiplier: number) => number): number | undefined {
  let [low, high] = [0.01, 1e6];
  if (spends(high) > epsilon) return undefined;
  while (high / low > 1 + 1e-6) {
    const middle = Math.sqrt(low * high);
    if (spends(middle) > epsilon) low = middle;
    else high = middle;
  }
  return high;
}
