import { BATCH } from '../../../../datasets/batch-axis.js';
import type { Compute } from '../../../../kernels/engine.js';
import { meanSquaredError } from '../../../../kernels/graph/functions.js';
import { initialWeights, Pass, sequential } from '../../../../models/nn/layer.js';
import { linear, relu } from '../../../../models/nn/layers.js';
import { mapRows } from '../../../../models/training/map-batches.js';
import { createOptimizer } from '../../../../models/training/optimizers.js';
import { mapValues } from '../../../../shared/objects.js';
import type { SeededRandom } from '../../../../shared/random/seeded.js';
import { float32, type Tensors } from '../../../../shared/tensor/tensor.js';

export const FEATURE_COUNT = 10;
const HIDDEN_WIDTH = 32;
const INIT_STD = 0.3;
const TRAIN_STEPS = 10;
const LEARNING_RATE = 0.03;
const ENTROPY_PENALTY = { weight: 1, floor: 0.1 };

const network = sequential({ fc1: linear(FEATURE_COUNT, HIDDEN_WIDTH), relu, fc2: linear(HIDDEN_WIDTH, 1) });

export const BANDIT_TENSORS = network.tensors;

/** A network that scores rollouts, and the running mean and variance of the gains that its choices have earned. */
export interface Bandit {
  readonly weights: Tensors;
  readonly mean: number;
  readonly variance: number;
}

/** A fresh batch's mean reward, and its entropy in nats for each token. */
export interface BatchStats {
  readonly reward: number;
  readonly entropy: number;
}

/** It scores everything 0, so that its first choice is by chance. */
export function createBandit(random: SeededRandom): Bandit {
  const specs = mapValues(network.tensors, (spec, name) => ({
    ...spec,
    initial: (stream: SeededRandom) => (name === 'fc1.weight' ? INIT_STD * stream.normal() : 0),
  }));
  return { weights: initialWeights(specs, random), mean: 0, variance: 0.0025 };
}

/** What a choice earned. A rise in entropy counts against it, unless there was hardly any. */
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
  const optimizer = createOptimizer({ name: 'sgd', lr: LEARNING_RATE, momentum: 0 }, network.tensors);
  const workspace = await compute.load(bandit.weights);
  const types = {
    x: { dtype: 'float32', shape: [BATCH, FEATURE_COUNT] },
    y: { dtype: 'float32', shape: [BATCH, 1] },
  } as const;
  const step = workspace.step(types, ({ x, y }, trace) =>
    optimizer.minimize(meanSquaredError(network.forward(x, new Pass(trace)), y)),
  );
  const batch = {
    x: toFeatureMatrix(chosen.map(({ features }) => features)),
    y: float32(targets, [targets.length, 1]),
  };
  for (let i = 0; i < TRAIN_STEPS; i++) await step(batch);
  return { ...moments, weights: await workspace.read() };
}
