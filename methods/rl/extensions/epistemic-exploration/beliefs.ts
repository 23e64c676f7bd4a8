import * as z from 'zod';
import { mapValues, pickBy, range, type SeededRandom, total } from '../../../index.js';

const fraction = z.number().min(0).max(1);

export const criteriaSchema = z.strictObject({
  /** The weights of Value Improvement and of Information Gain in an arm's score. */
  value: z.number().min(0).max(100).default(1),
  beta: z.number().min(0).max(100).default(0.5),
  /** The weight of the expected failure rate. It is there for a baseline that prefers hard arms. */
  hardness: z.number().min(0).max(100).default(0),
  /** Reachability: the fraction of draws that are spread evenly. */
  epsilon: fraction.default(0.2),
  /** The temperature of the softmax over the arms' scores. */
  tau: z.number().min(1e-6).max(100).default(0.25),
  /** The factor by which evidence decays in each round. */
  gamma: fraction.default(0.9),
});

export type ExplorationCriteria = z.output<typeof criteriaSchema>;

/** Beta(a, b), over an arm's success rate. */
export type Belief = readonly [a: number, b: number];
/** By arm. One that is not listed has the prior, (1, 1). */
export type Beliefs = Readonly<Record<string, Belief>>;

export interface ArmOutcome {
  readonly arm: string;
  readonly successes: number;
  readonly trials: number;
}

const PRIOR: Belief = [1, 1];

/** Stirling's series, after a shift to where it is exact to double precision. */
function digamma(x: number): number {
  if (x < 20) return digamma(x + 1) - 1 / x;
  const y = x ** -2;
  return Math.log(x) - 0.5 / x - y * (1 / 12 - y * (1 / 120 - y * (1 / 252 - y / 240)));
}

/**
 * The mutual information, in nats, between the success rate and a group of `size` trials: the entropy of the sequence of
 * results, less what it would be if the rate were known.
 */
export function informationGain([a, b]: Belief, size: number): number {
  const logRisingFactorial = (from: number, count: number) => total(range(count).map((i) => Math.log(from + i)));
  const entropyTerms = range(size + 1).map((successes) => {
    const logProbability =
      logRisingFactorial(a, successes) + logRisingFactorial(b, size - successes) - logRisingFactorial(a + b, size);
    const logBinomial = logRisingFactorial(size - successes + 1, successes) - logRisingFactorial(1, successes);
    return -Math.exp(logBinomial + logProbability) * logProbability;
  });
  const conditionalEntropy = digamma(a + b + 1) - (a * digamma(a + 1) + b * digamma(b + 1)) / (a + b);
  return Math.max(0, total(entropyTerms) - size * conditionalEntropy);
}

/** The expected variance of a reward, scaled to 1. It vanishes for an arm that is mastered or hopeless. */
export const valueImprovement = ([a, b]: Belief) => (4 * a * b) / ((a + b) * (a + b + 1));

const getBelief = (beliefs: Beliefs, arm: string) => (Object.hasOwn(beliefs, arm) ? beliefs[arm] : PRIOR);

/** The probability of each arm in one draw. `size` is the number of trials that a draw gives. */
export function armProbabilities(
  beliefs: Beliefs,
  arms: readonly string[],
  size: number,
  criteria: ExplorationCriteria,
): number[] {
  const { value, beta, hardness, epsilon, tau } = criteria;
  const priorGain = informationGain(PRIOR, size);
  const scoreBelief = (belief: Belief) =>
    value * valueImprovement(belief) +
    (beta * informationGain(belief, size)) / priorGain +
    (hardness * belief[1]) / (belief[0] + belief[1]);
  const priorScore = scoreBelief(PRIOR);
  const scores = arms.map((arm) => (Object.hasOwn(beliefs, arm) ? scoreBelief(beliefs[arm]) : priorScore));
  const best = scores.reduce((a, b) => Math.max(a, b));
  const weights = scores.map((score) => Math.exp((score - best) / tau));
  const sum = total(weights);
  return weights.map((weight) => epsilon / arms.length + ((1 - epsilon) * weight) / sum);
}

/** `count` independent draws, as positions. An arm that has been drawn `maxPerArm` times is passed over while there are others. */
export function sampleArms(
  probabilities: readonly number[],
  count: number,
  random: SeededRandom,
  maxPerArm = Infinity,
): number[] {
  const drawCounts = probabilities.map(() => 0);
  return range(count).map(() => {
    const eligible = probabilities.map((probability, i) =>
      drawCounts[i] < maxPerArm ? probability + Number.MIN_VALUE : 0,
    );
    const weights = eligible.some(Boolean) ? eligible : probabilities;
    let remaining = random.uniform() * total(weights);
    const found = weights.findIndex((weight) => {
      remaining -= weight;
      return weight > 0 && remaining <= 0;
    });
    const index = found < 0 ? weights.findLastIndex(Boolean) : found;
    drawCounts[index]++;
    return index;
  });
}

/** Less evidence than this is dropped, so that the beliefs about a large pool stay few. */
const MIN_EVIDENCE = 1e-3;

/** Fades every belief towards the prior, so that an arm which is left alone grows uncertain, and adds a round's outcomes. */
export function updateBeliefs(beliefs: Beliefs, outcomes: readonly ArmOutcome[], gamma: number): Beliefs {
  const decayed = mapValues(beliefs, ([a, b]): Belief => [1 + gamma * (a - 1), 1 + gamma * (b - 1)]);
  const next = new Map(Object.entries(pickBy(decayed, ([a, b]) => a + b - 2 > MIN_EVIDENCE)));
  for (const { arm, successes, trials } of outcomes) {
    const [a, b] = next.get(arm) ?? PRIOR;
    next.set(arm, [a + successes, b + trials - successes]);
  }
  return Object.fromEntries(next);
}

/** A metric for each of the three criteria, over the arms that were drawn. */
export const explorationMetrics = (
  beliefs: Beliefs,
  sampledArms: readonly string[],
  probabilities: readonly number[],
  size: number,
) => ({
  informationGain:
    total(sampledArms.map((arm) => informationGain(getBelief(beliefs, arm), size))) / (sampledArms.length * size),
  valueImprovement: total(sampledArms.map((arm) => valueImprovement(getBelief(beliefs, arm)))) / sampledArms.length,
  leastChance: probabilities.reduce((a, b) => Math.min(a, b)),
});
