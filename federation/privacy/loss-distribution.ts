/**
 * A privacy loss distribution: for two distributions P and Q of a mechanism's output, that of log(P(x) / Q(x)) when x is
 * drawn from P. Every approximation here is pessimistic, so that delta can only grow, at every epsilon.
 *
 * Losses lie on a grid that is fine in the bulk and coarse in the tails, and are convolved directly. An FFT would need an
 * even grid, of millions of points for small sampling rates or many rounds, and its rounding would swamp a small delta.
 */
export interface LossDistribution {
  /** In ascending order. */
  readonly losses: Float64Array;
  readonly probabilities: Float64Array;
  /** The probability of an infinite loss, which stands for the upper tail that was cut off. */
  readonly infinite: number;
}

/** Losses that have been sorted into the intervals of a grid. Interval `k` is from `grid[k]` to `grid[k + 1]`. */
export interface BinnedLosses {
  readonly grid: Float64Array;
  /** Each interval's probability. */
  readonly masses: Float64Array;
  /** For each interval, the sum of probability times distance from its lower end. */
  readonly moments: Float64Array;
  readonly infinite: number;
}

/** A convolution's time grows with the square of this, and its error falls with the square. */
const GRID_POINTS = 320;

/**
 * Splits each interval's probability between its two ends, as in Doroshenko et al., "Connect the Dots: Tighter Discrete
 * Approximations of Privacy Loss Distributions", 2022. The upper end's fraction is concave in the loss, so taking it at
 * the interval's mean loss errs upwards.
 */
export function connectDots({ grid, masses, moments, infinite }: BinnedLosses): LossDistribution {
  const probabilities = new Float64Array(grid.length);
  // Rounding in the total would otherwise double with each doubling of the rounds.
  const scale = (1 - infinite) / masses.reduce((sum, mass) => sum + mass, 0);
  for (let k = 0; k < masses.length; k++) {
    if (masses[k] === 0) continue;
    const width = grid[k + 1] - grid[k];
    const offset = Math.max(0, moments[k] / masses[k]);
    const upperFraction = offset < width ? Math.expm1(-offset) / Math.expm1(-width) : 1;
    probabilities[k] += scale * masses[k] * (1 - upperFraction);
    probabilities[k + 1] += scale * masses[k] * upperFraction;
  }
  return { losses: grid, probabilities, infinite };
}

/** Moves up to `tailMass` of the lowest losses up to the next one, and as much of the highest to infinity. */
function cutTails({ losses, probabilities, infinite }: LossDistribution, tailMass: number): LossDistribution {
  let first = 0;
  let below = 0;
  while (below + probabilities[first] <= tailMass) below += probabilities[first++];
  let last = losses.length - 1;
  let above = 0;
  while (above + probabilities[last] <= tailMass) above += probabilities[last--];
  const kept = probabilities.slice(first, last + 1);
  kept[0] += below;
  return { losses: losses.slice(first, last + 1), probabilities: kept, infinite: infinite + above };
}

/** The median, and the mean distance from it. Rare large losses move these less than a mean and a variance. */
function locateBulk({ losses, probabilities }: LossDistribution) {
  let middle = 0;
  let cumulative = probabilities[0];
  while (cumulative < 0.5 && middle < losses.length - 1) cumulative += probabilities[++middle];
  const median = losses[middle];
  return { median, spread: losses.reduce((sum, loss, i) => sum + probabilities[i] * Math.abs(loss - median), 0) };
}

/** A grid for the sum of two losses: even near its bulk, and geometric far from it. Any grid would be sound. */
function chooseGrid(a: LossDistribution, b: LossDistribution): Float64Array {
  const lowest = a.losses[0] + b.losses[0];
  const highest = a.losses[a.losses.length - 1] + b.losses[b.losses.length - 1];
  if (lowest === highest) return Float64Array.of(lowest, highest);
  const bulkA = locateBulk(a);
  const bulkB = locateBulk(b);
  const centre = bulkA.median + bulkB.median;
  const scale = Math.max(2 * Math.hypot(bulkA.spread, bulkB.spread), 1e-9 * (highest - lowest));
  const start = Math.asinh((lowest - centre) / scale);
  const step = (Math.asinh((highest - centre) / scale) - start) / (GRID_POINTS - 1);
  const grid = new Float64Array(GRID_POINTS);
  grid[0] = lowest;
  for (let k = 1; k < GRID_POINTS - 1; k++)
    grid[k] = Math.min(highest, Math.max(lowest, centre + scale * Math.sinh(start + k * step)));
  grid[GRID_POINTS - 1] = highest;
  return grid;
}

/** The loss of two mechanisms together, which is the sum of their losses. Each tail loses at most `tailMass`. */
export function compose(a: LossDistribution, b: LossDistribution, tailMass: number): LossDistribution {
  const grid = chooseGrid(a, b);
  const masses = new Float64Array(grid.length - 1);
  const moments = new Float64Array(grid.length - 1);
  const { losses, probabilities } = b;
  for (let i = 0; i < a.losses.length; i++) {
    const lossA = a.losses[i];
    const probabilityA = a.probabilities[i];
    let k = 0;
    for (let j = 0; j < losses.length; j++) {
      const loss = lossA + losses[j];
      const probability = probabilityA * probabilities[j];
      while (loss > grid[k + 1]) k++;
      masses[k] += probability;
      moments[k] += probability * (loss - grid[k]);
    }
  }
  return cutTails(connectDots({ grid, masses, moments, infinite: a.infinite + b.infinite }), tailMass);
}

/** The least epsilon at which the expectation of max(0, 1 - exp(epsilon - loss)) is at most `delta`. */
export function findEpsilon({ losses, probabilities, infinite }: LossDistribution, delta: number): number {
  if (infinite > delta) return Infinity;
  // From the top down: delta at losses[k], and the sum of probability times exp(losses[k] - loss) from there up.
  let deltaHere = infinite;
  let discounted = 0;
  for (let k = losses.length - 1; k >= 0 && losses[k] > 0; k--) {
    discounted += probabilities[k];
    const width = losses[k] - Math.max(0, k > 0 ? losses[k - 1] : 0);
    const deltaBelow = deltaHere - discounted * Math.expm1(-width);
    if (deltaBelow > delta) return losses[k] + Math.max(-width, Math.log1p((deltaHere - delta) / discounted));
    deltaHere = deltaBelow;
    discounted *= Math.exp(-width);
  }
  return 0;
}
