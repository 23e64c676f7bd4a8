import { range, total } from '../../shared/math.js';
import { memoizeRecent } from '../../shared/memoize.js';
import type { SampledGaussian } from './gaussian-loss.js';

const MAX_ORDER = 256;
const ORDERS = range(MAX_ORDER - 1).map((i) => i + 2);

/**
 * The Rényi divergence of one round at each order: Mironov et al., "Rényi Differential Privacy of the Sampled Gaussian
 * Mechanism", 2019. Their sum is taken less one, which keeps the digits of a divergence near zero.
 */
const computeDivergences = memoizeRecent(64, (q: number, noiseMultiplier: number): number[] => {
  const variance = 2 * noiseMultiplier ** 2;
  if (q === 1) return ORDERS.map((order) => order / variance);
  const logs = range(MAX_ORDER + 1).map(Math.log);
  const logFactors = range(MAX_ORDER + 1).map((i) => {
    const exponent = (i * i - i) / variance;
    return i * (Math.log(q) - Math.log1p(-q)) + exponent + Math.log(-Math.expm1(-exponent));
  });
  const logTerms = new Float64Array(MAX_ORDER + 1);
  return ORDERS.map((order) => {
    let logChoose = logs[order];
    let largest = -Infinity;
    for (let i = 2; i <= order; i++) {
      logChoose += logs[order - i + 1] - logs[i];
      logTerms[i] = logChoose + logFactors[i];
      largest = Math.max(largest, logTerms[i]);
    }
    let sum = 0;
    for (let i = 2; i <= order; i++) sum += Math.exp(logTerms[i] - largest);
    const logExcess = order * Math.log1p(-q) + largest + Math.log(sum);
    return (Math.max(0, logExcess) + Math.log1p(Math.exp(-Math.abs(logExcess)))) / (order - 1);
  });
});

/** An upper bound on epsilon by Rényi differential privacy. It is loose, but works in logarithms, and so at any delta. */
export function computeRenyiEpsilon(groups: readonly (SampledGaussian & { count: number })[], delta: number): number {
  const divergences = groups.map(({ q, noiseMultiplier }) => computeDivergences(q, noiseMultiplier));
  const bounds = ORDERS.map((order, i) => {
    const divergence = total(groups.map(({ count }, group) => count * divergences[group][i]));
    return divergence + Math.log1p(-1 / order) - (Math.log(delta) + Math.log(order)) / (order - 1);
  });
  return Math.max(0, Math.min(...bounds));
}
