import { total } from '../../shared/math.js';
import { memoizeRecent } from '../../shared/memoize.js';
import { type Adjacency, discretizeGaussianLoss, type SampledGaussian } from './gaussian-loss.js';
import { compose, findEpsilon, type LossDistribution } from './loss-distribution.js';
import { computeRenyiEpsilon } from './renyi-dp.js';

/** `count` rounds that are alike. */
export interface ReleaseGroup extends SampledGaussian {
  readonly count: number;
}

/** The fraction of delta that each cut of a tail may take. Even 2^53 rounds then lose less than a thousandth of it. */
const TAIL_FRACTION = 1e-20;
/** The fraction of delta that is set aside for the errors of quadrature and rounding. */
const ERROR_FRACTION = 1e-4;
/** Below these, probabilities underflow or the grid grows too long, and only the Rényi bound is used. */
const MIN_DELTA = 1e-250;
const MIN_SAMPLED_NOISE = 1e-3;
/**
 * Counts are rounded up to this many significant bits. One round in a million adds less to epsilon than the grid's error
 * varies by, so epsilon would otherwise not grow steadily with the rounds.
 */
const COUNT_BITS = 9;

const NO_LOSS: LossDistribution = { losses: Float64Array.of(0), probabilities: Float64Array.of(1), infinite: 0 };

/** The loss of 2^`doublings` rounds. */
const composeDoublings = memoizeRecent(
  256,
  (mechanism: SampledGaussian, adjacency: Adjacency, tailMass: number, doublings: number): LossDistribution => {
    // Composing with nothing moves the loss to a shorter grid.
    if (doublings === 0) return compose(NO_LOSS, discretizeGaussianLoss(mechanism, adjacency, tailMass), tailMass);
    const half = composeDoublings(mechanism, adjacency, tailMass, doublings - 1);
    return compose(half, half, tailMass);
  },
);

function composeGroups(groups: readonly ReleaseGroup[], adjacency: Adjacency, tailMass: number): LossDistribution {
  const parts: LossDistribution[] = [];
  for (const { count, ...mechanism } of groups) {
    for (let bit = 0; 2 ** bit <= count; bit++) {
      if (Math.floor(count / 2 ** bit) % 2 === 1) parts.push(composeDoublings(mechanism, adjacency, tailMass, bit));
    }
  }
  return parts.reduce((sum, part) => compose(sum, part, tailMass));
}

function roundCountUp(count: number): number {
  const unit = 2 ** Math.max(0, count.toString(2).length - COUNT_BITS);
  return Math.ceil(count / unit) * unit;
}

/** Epsilon by privacy loss distributions, for the worse of adding and removing a client. */
const computeLossEpsilon = memoizeRecent(1024, (groups: readonly ReleaseGroup[], delta: number): number => {
  const sampled = groups.filter(({ q }) => q < 1);
  if (delta < MIN_DELTA || sampled.some(({ noiseMultiplier }) => noiseMultiplier < MIN_SAMPLED_NOISE)) return Infinity;
  const tailMass = delta * TAIL_FRACTION;
  const solve = (loss: LossDistribution) => findEpsilon(loss, delta * (1 - ERROR_FRACTION));
  // Rounds with no sampling add up to exactly one Gaussian mechanism, whose loss is the same in both directions.
  const precision = total(groups.map(({ q, noiseMultiplier, count }) => (q < 1 ? 0 : count / noiseMultiplier ** 2)));
  const unsampled = { q: 1, noiseMultiplier: precision ** -0.5, count: 1 };
  if (sampled.length === 0) return solve(discretizeGaussianLoss(unsampled, 'remove', tailMass));
  const all = precision > 0 ? [...sampled, unsampled] : sampled;
  return Math.max(solve(composeGroups(all, 'remove', tailMass)), solve(composeGroups(all, 'add', tailMass)));
});

/** One group for each mechanism that costs anything, in an order that does not depend on the caller's. */
function mergeGroups(releases: readonly ReleaseGroup[]): ReleaseGroup[] {
  const merged = new Map<string, ReleaseGroup>();
  for (const { q, noiseMultiplier, count } of releases) {
    if (count === 0 || q === 0) continue;
    if (!(q > 0 && q <= 1 && noiseMultiplier > 0 && noiseMultiplier < Infinity && count > 0 && Number.isInteger(count)))
      throw new RangeError(`Cannot account for ${count} rounds at rate ${q} with noise multiplier ${noiseMultiplier}.`);
    const key = `${q} ${noiseMultiplier}`;
    merged.set(key, { q, noiseMultiplier, count: count + (merged.get(key)?.count ?? 0) });
  }
  return [...merged.values()].sort((a, b) => a.q - b.q || b.noiseMultiplier - a.noiseMultiplier);
}

/** As many rounds as all the groups have, each with the highest sampling rate and the least noise of any. */
const toWorstCase = (groups: readonly ReleaseGroup[]): ReleaseGroup => ({
  q: Math.max(...groups.map(({ q }) => q)),
  noiseMultiplier: Math.min(...groups.map(({ noiseMultiplier }) => noiseMultiplier)),
  count: total(groups.map(({ count }) => count)),
});

/** Each of these is an upper bound, so the least is one too. */
const computeLeastBound = memoizeRecent(4096, (groups: readonly ReleaseGroup[], delta: number): number => {
  const roundUp = (group: ReleaseGroup) => (group.q < 1 ? { ...group, count: roundCountUp(group.count) } : group);
  return Math.min(
    computeLossEpsilon(groups.map(roundUp), delta),
    // With this, a round that has released only some of its sums never costs more than the whole round was planned to.
    computeLossEpsilon([roundUp(toWorstCase(groups))], delta),
    // Release 0.1.0 chose its runs' noise by this bound, so with it they always fit their budgets.
    computeRenyiEpsilon(groups, delta),
  );
});

/** An epsilon for which these releases together are (epsilon, delta)-differentially private, and close to the least. */
export function computeEpsilon(releases: readonly ReleaseGroup[], delta: number): number {
  if (!(delta > 0 && delta < 1)) throw new RangeError(`Delta must be between 0 and 1, and is ${delta}.`);
  const groups = mergeGroups(releases);
  return groups.length === 0 ? 0 : computeLeastBound(groups, delta);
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
