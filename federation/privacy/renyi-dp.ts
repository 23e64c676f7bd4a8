import { range } from '../../shared/math.js';

/**
 * Rounds that are alike: each client takes part with probability `q`, and the noise's standard deviation is
 * `noiseMultiplier` times the clip norm.
 */
export interface ReleaseGroup {
  readonly q: number;
  readonly noiseMultiplier: number;
  readonly count: number;
}

const RENYI_ORDERS = range(255).map((i) => i + 2);

/**
 * The Rényi divergence of one round at an integer order: Mironov et al., "Rényi Differential Privacy of the Sampled
 * Gaussian Mechanism", 2019.
 */
function renyiDivergence(order: number, { q, noiseMultiplier }: ReleaseGroup): number {
  const variance = 2 * noiseMultiplier ** 2;
  if (q === 1) return order / variance;
  let logChoose = 0;
  const logTerms = range(order + 1).map((i) => {
    if (i > 0) logChoose += Math.log((order - i + 1) / i);
    return logChoose + (order - i) * Math.log1p(-q) + i * Math.log(q) + (i * i - i) / variance;
  });
  const largest = Math.max(...logTerms);
  return (largest + Math.log(logTerms.reduce((sum, logTerm) => sum + Math.exp(logTerm - largest), 0))) / (order - 1);
}

/** The epsilon for which these releases together are (epsilon, delta)-differentially private. */
export function computeEpsilon(releases: readonly ReleaseGroup[], delta: number): number {
  const nonEmpty = releases.filter(({ count }) => count > 0);
  if (nonEmpty.length === 0) return 0;
  const bounds = RENYI_ORDERS.map((order) => {
    const totalDivergence = nonEmpty.reduce((sum, group) => sum + group.count * renyiDivergence(order, group), 0);
    return totalDivergence + Math.log1p(-1 / order) - Math.log(delta * order) / (order - 1);
  });
  return Math.max(0, Math.min(...bounds));
}

/** The least noise, to a part in a million, at which `epsilonAt` is within `epsilon`. Nothing, if no noise is enough. */
export function calibrateNoise(epsilon: number, epsilonAt: (noiseMultiplier: number) => number): number | undefined {
  let low = 0.01;
  let high = 1e6;
  if (epsilonAt(high) > epsilon) return undefined;
  while (high / low > 1 + 1e-6) {
    const middle = Math.sqrt(low * high);
    if (epsilonAt(middle) > epsilon) low = middle;
    else high = middle;
  }
  return high;
}
