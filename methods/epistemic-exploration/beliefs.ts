import * as z from 'zod';
import type { SeededRandom } from '../../shared/random.js';
import { mapValues, pickBy, range, total } from '../../shared/records.js';

const share = z.number().min(0).max(1);

export const criteriaSchema = z.strictObject({
  /** The weights of Value Improvement and of Information Gain in an arm's score. */
  value: z.number().min(0).max(100).default(1),
  beta: z.number().min(0).max(100).default(0.5),
  /** Of the expected failure rate. Only a baseline has a use for it. */
  hardness: z.number().min(0).max(100).default(0),
  /** Reachability: the share of draws that are spread evenly. */
  epsilon: share.default(0.2),
  tau: z.number().min(1e-6).max(100).default(0.25),
  /** What is left of the evidence after each round. */
  gamma: share.default(0.9),
});

export type Criteria = z.output<typeof criteriaSchema>;

/** Beta(a, b), over an arm's success rate. */
export type Belief = readonly [a: number, b: number];
/** By arm. One that is not listed has the prior, (1, 1). */
export type Beliefs = Readonly<Record<string, Belief>>;

export interface Outcome {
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
  const rising = (from: number, count: number) => total(range(count).map((i) => Math.log(from + i)));
  const surprise = range(size + 1).map((successes) => {
    const logChance = rising(a, successes) + rising(b, size - successes) - rising(a + b, size);
    const logWays = rising(size - successes + 1, successes) - rising(1, successes);
    return -Math.exp(logWays + logChance) * logChance;
  });
  const known = digamma(a + b + 1) - (a * digamma(a + 1) + b * digamma(b + 1)) / (a + b);
  return Math.max(0, total(surprise) - size * known);
}

/** The expected variance of a reward, scaled to 1. It vanishes for an arm that is mastered or hopeless. */
export const valueImprovement = ([a, b]: Belief) => (4 * a * b) / ((a + b) * (a + b + 1));

const beliefOf = (beliefs: Beliefs, arm: string) => (Object.hasOwn(beliefs, arm) ? beliefs[arm] : PRIOR);

/** The chance of each arm in one draw. */
export function chancesOf(beliefs: Beliefs, arms: readonly string[], size: number, criteria: Criteria): number[] {
  const { value, beta, hardness, epsilon, tau } = criteria;
  const unit = informationGain(PRIOR, size);
  const scoreOf = (belief: Belief) =>
    value * valueImprovement(belief) +
    (beta * informationGain(belief, size)) / unit +
    (hardness * belief[1]) / (belief[0] + belief[1]);
  const untried = scoreOf(PRIOR);
  const scores = arms.map((arm) => (Object.hasOwn(beliefs, arm) ? scoreOf(beliefs[arm]) : untried));
  const best = scores.reduce((a, b) => Math.max(a, b));
  const weights = scores.map((score) => Math.exp((score - best) / tau));
  const sum = total(weights);
  return weights.map((weight) => epsilon / arms.length + ((1 - epsilon) * weight) / sum);
}

/** `count` independent draws, as positions. An arm that has been drawn `most` times is passed over while there are others. */
export function drawFrom(chances: readonly number[], count: number, random: SeededRandom, most = Infinity): number[] {
  const times = chances.map(() => 0);
  return range(count).map(() => {
    const open = chances.map((chance, i) => (times[i] < most ? chance + Number.MIN_VALUE : 0));
    const weights = open.some(Boolean) ? open : chances;
    let left = random.uniform() * total(weights);
    const found = weights.findIndex((weight) => {
      left -= weight;
      return weight > 0 && left <= 0;
    });
    const drawn = found < 0 ? weights.findLastIndex(Boolean) : found;
    times[drawn]++;
    return drawn;
  });
}

/** Less evidence than this is dropped, so that the beliefs about a large pool stay few. */
const FADED = 1e-3;

/** Fades every belief towards the prior, so that an arm which is left alone grows uncertain, and adds a round's outcomes. */
export function updated(beliefs: Beliefs, outcomes: readonly Outcome[], gamma: number): Beliefs {
  const faded = mapValues(beliefs, ([a, b]): Belief => [1 + gamma * (a - 1), 1 + gamma * (b - 1)]);
  const next = new Map(Object.entries(pickBy(faded, ([a, b]) => a + b - 2 > FADED)));
  for (const { arm, successes, trials } of outcomes) {
    const [a, b] = next.get(arm) ?? PRIOR;
    next.set(arm, [a + successes, b + trials - successes]);
  }
  return Object.fromEntries(next);
}

/** One figure for each criterion that a draw can be judged by. */
export const figuresOf = (beliefs: Beliefs, drawn: readonly string[], chances: readonly number[], size: number) => ({
  informationGain: total(drawn.map((arm) => informationGain(beliefOf(beliefs, arm), size))) / (drawn.length * size),
  valueImprovement: total(drawn.map((arm) => valueImprovement(beliefOf(beliefs, arm)))) / drawn.length,
  leastChance: chances.reduce((a, b) => Math.min(a, b)),
});
