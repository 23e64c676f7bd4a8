import { type Compute, meanSquaredError } from '../../../../kernels/index.js';
import { initialWeights, Learner, mapRows, mlp } from '../../../../models/index.js';
import { float32, mapValues, range, type SeededRandom, type Tensors } from '../../../index.js';

export const FEATURE_COUNT = 10;
const HIDDEN_WIDTH = 32;
const INIT_STD = 0.3;
const TRAIN_STEPS = 10;
const LEARNING_RATE = 0.03;
const INITIAL_GAIN_VARIANCE = 0.0025;
const ENTROPY_PENALTY = { weight: 1, floor: 0.1 };

const network = mlp(FEATURE_COUNT, HIDDEN_WIDTH, 1);

export const BANDIT_TENSORS = network.tensors;

/** A network that scores rollouts, and the running mean and variance of the gains that its choices have earned. */
export interface Bandit {
  readonly weights: Tensors;
  readonly mean: number;
  readonly variance: number;
}

/** A fresh batch's mean reward, and its entropy in nats per token. */
export interface BatchStats {
  readonly reward: number;
  readonly entropy: number;
}

/** A new bandit scores everything 0, so its first selection is random. */
export function createBandit(random: SeededRandom): Bandit {
  const specs = mapValues(network.tensors, (spec, name) => ({
    ...spec,
    initial: (stream: SeededRandom) => (name === 'fc1.weight' ? INIT_STD * stream.normal() : 0),
  }));
  return { weights: initialWeights(specs, random), mean: 0, variance: INITIAL_GAIN_VARIANCE };
}

/** A selection's gain: the rise in reward, less the rise in entropy. Entropy counts only above a floor. */
export const computeGain = (before: BatchStats, after: BatchStats) =>
  after.reward -
  before.reward -
  (before.entropy > ENTROPY_PENALTY.floor ? ENTROPY_PENALTY.weight * (after.entropy - before.entropy) : 0);

/** Shares a gain among the chosen rollouts, by the size of their advantages. */
export function assignCredit({ mean, variance }: Omit<Bandit, 'weights'>, gain: number, advantages: readonly number[]) {
  const normalizedGain = 1 / (1 + Math.exp(-(gain - mean) / Math.sqrt(variance + 1e-12)));
  return {
    targets: advantages.map((advantage) => Math.abs(advantage) * normalizedGain),
    mean: 0.9 * mean + 0.1 * gain,
    variance: 0.9 * variance + 0.1 * (gain - mean) ** 2,
  };
}

const toFeatureMatrix = (features: readonly (readonly number[])[]) =>
  float32(features.flat(), [features.length, FEATURE_COUNT]);

export async function predictScores(compute: Compute, { weights }: Bandit, features: readonly (readonly number[])[]) {
  const { y } = await mapRows(compute, weights, { x: toFeatureMatrix(features) }, ({ x }, pass) => ({
    y: network.forward(x, pass),
  }));
  return y.data;
}

/** Fits the scores of the last choice to the credit that it earned. */
export async function trainBandit(
  compute: Compute,
  bandit: Bandit,
  chosen: readonly { features: readonly number[]; advantage: number }[],
  gain: number,
): Promise<Bandit> {
  const { targets, ...moments } = assignCredit(
    bandit,
    gain,
    chosen.map(({ advantage }) => advantage),
  );
  const batch = {
    x: toFeatureMatrix(chosen.map(({ features }) => features)),
    y: float32(targets, [targets.length, 1]),
  };
  const settings = { optimizer: { name: 'sgd', lr: LEARNING_RATE, momentum: 0 } } as const;
  const learner = await Learner.load(compute, network.tensors, { weights: bandit.weights, settings });
  const { weights } = await learner.train({
    batches: range(TRAIN_STEPS).map(() => batch),
    loss: ({ x, y }, pass) => meanSquaredError(network.forward(x, pass), y),
    trackLoss: false,
  });
  return { ...moments, weights };
}
