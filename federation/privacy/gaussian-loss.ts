import { connectDots, type LossDistribution } from './loss-distribution.js';

/** A client is in the sum with probability `q`, and the noise's standard deviation is `noiseMultiplier` times the clip norm. */
export interface SampledGaussian {
  readonly q: number;
  readonly noiseMultiplier: number;
}

/** `remove` compares the output with a client against that without it, and `add` the reverse. */
export type Adjacency = 'add' | 'remove';

/** In standard deviations of the noise. */
const INTERVAL_WIDTH = 1 / 32;

/** Three-point Gauss-Legendre quadrature on [0, 1]. On intervals this narrow it is right to a part in 100,000 or better. */
const QUADRATURE = [
  { node: 0.5 - Math.sqrt(0.15), weight: 5 / 18 },
  { node: 0.5, weight: 8 / 18 },
  { node: 0.5 + Math.sqrt(0.15), weight: 5 / 18 },
];

const normalDensity = (z: number) => Math.exp(-(z * z) / 2) / Math.sqrt(2 * Math.PI);

/** A mechanism's output `z`, in standard deviations of the noise. Its loss grows with `z`. */
interface Output {
  density(z: number): number;
  loss(z: number): number;
  /** The means of the normal distributions that it mixes are between 0 and this. */
  readonly highestMean: number;
}

/**
 * Without the client the output is N(0, 1), and with it (1 - q) N(0, 1) + q N(shift, 1). No other pair is worse: Zhu et al.,
 * "Optimal Accounting of Differential Privacy via Characteristic Function", 2022.
 */
function describeOutput({ q, noiseMultiplier }: SampledGaussian, adjacency: Adjacency): Output {
  const shift = 1 / noiseMultiplier;
  if (q === 1) return { density: normalDensity, loss: (z) => shift * (z + shift / 2), highestMean: 0 };
  const logRatio = (z: number) => {
    const exponent = shift * (z - shift / 2);
    // The first form overflows for large exponents, and the second loses the digits of small losses.
    if (exponent < 700) return Math.log1p(q * Math.expm1(exponent));
    return exponent + Math.log(q + (1 - q) * Math.exp(-exponent));
  };
  if (adjacency === 'add') return { density: normalDensity, loss: (z) => -logRatio(-z), highestMean: 0 };
  const density = (z: number) => (1 - q) * normalDensity(z) + q * normalDensity(z - shift);
  return { density, loss: logRatio, highestMean: shift };
}

/** The privacy loss of one noised sum. Its two tails, of at most `tailMass` together, count as an infinite loss. */
export function discretizeGaussianLoss(
  mechanism: SampledGaussian,
  adjacency: Adjacency,
  tailMass: number,
): LossDistribution {
  const { density, loss, highestMean } = describeOutput(mechanism, adjacency);
  // A normal variable is further than this from its mean with a probability below exp(-reach^2 / 2).
  const reach = Math.sqrt(-2 * Math.log(tailMass));
  const intervals = Math.ceil((highestMean + 2 * reach) / INTERVAL_WIDTH);
  const grid = Float64Array.from({ length: intervals + 1 }, (_, k) => loss(k * INTERVAL_WIDTH - reach));
  const masses = new Float64Array(intervals);
  const moments = new Float64Array(intervals);
  for (let k = 0; k < intervals; k++) {
    for (const { node, weight } of QUADRATURE) {
      const z = (k + node) * INTERVAL_WIDTH - reach;
      const mass = weight * INTERVAL_WIDTH * density(z);
      masses[k] += mass;
      moments[k] += mass * (loss(z) - grid[k]);
    }
  }
  return connectDots({ grid, masses, moments, infinite: tailMass });
}
