import { BATCH } from '../../datasets/batches.js';
import type { Compute } from '../../kernels/engine.js';
import { meanSquaredError } from '../../kernels/graph/functions.js';
import { initialWeights, Pass, sequential } from '../../models/layer.js';
import { linear, relu } from '../../models/layers.js';
import { createOptimizer } from '../../models/optimizers.js';
import type { SeededRandom } from '../../shared/random.js';
import { mapValues } from '../../shared/records.js';
import { float32, type Tensors } from '../../shared/tensor.js';
import { mapRows } from '../common/steps.js';

export const FEATURES = 10;
const HIDDEN = 32;
const DEVIATION = 0.3;
const STEPS = 10;
const LR = 0.03;
const ENTROPY = { weight: 1, floor: 0.1 };

const network = sequential({ fc1: linear(FEATURES, HIDDEN), relu, fc2: linear(HIDDEN, 1) });

export const BANDIT_TENSORS = network.tensors;

/** A network that scores rollouts, and the running mean and variance of the gains that its choices have earned. */
export interface Bandit {
  readonly weights: Tensors;
  readonly mean: number;
  readonly variance: number;
}

/** A fresh batch's mean reward, and its entropy in nats for each token. */
export interface Standing {
  readonly reward: number;
  readonly entropy: number;
}

/** It scores everything 0, so that its first choice is by chance. */
export function newBandit(random: SeededRandom): Bandit {
  const specs = mapValues(network.tensors, (spec, name) => ({
    ...spec,
    initial: (stream: SeededRandom) => (name === 'fc1.weight' ? DEVIATION * stream.normal() : 0),
  }));
  return { weights: initialWeights(specs, random), mean: 0, variance: 0.0025 };
}

/** What a choice earned. A rise in entropy counts against it, unless there was hardly any. */
export const gainOf = (before: Standing, after: Standing) =>
  after.reward -
  before.reward -
  (before.entropy > ENTROPY.floor ? ENTROPY.weight * (after.entropy - before.entropy) : 0);

/** Shares a gain among the chosen rollouts, by the size of their advantages. */
export function credit({ mean, variance }: Omit<Bandit, 'weights'>, gain: number, advantages: readonly number[]) {
  const share = 1 / (1 + Math.exp(-(gain - mean) / Math.sqrt(variance + 1e-12)));
  return {
    targets: advantages.map((advantage) => Math.abs(advantage) * share),
    mean: 0.9 * mean + 0.1 * gain,
    variance: 0.9 * variance + 0.1 * (gain - mean) ** 2,
  };
}

const matrixOf = (features: readonly (readonly number[])[]) => float32(features.flat(), [features.length, FEATURES]);

export async function scoresOf(compute: Compute, { weights }: Bandit, features: readonly (readonly number[])[]) {
  const { y } = await mapRows(compute, weights, { x: matrixOf(features) }, ({ x }, pass) => ({
    y: network.forward(x, pass),
  }));
  return y.data;
}

/** Fits the scores of the last choice to the credit that it earned. */
export async function taught(
  compute: Compute,
  bandit: Bandit,
  chosen: readonly { features: readonly number[]; advantage: number }[],
  gain: number,
): Promise<Bandit> {
  const { targets, ...moments } = credit(
    bandit,
    gain,
    chosen.map(({ advantage }) => advantage),
  );
  const optimizer = createOptimizer({ name: 'sgd', lr: LR, momentum: 0 }, network.tensors);
  const workspace = await compute.load(bandit.weights);
  const types = {
    x: { dtype: 'float32', shape: [BATCH, FEATURES] },
    y: { dtype: 'float32', shape: [BATCH, 1] },
  } as const;
  const step = workspace.step(types, ({ x, y }, trace) =>
    optimizer.minimize(meanSquaredError(network.forward(x, new Pass(trace)), y)),
  );
  const batch = { x: matrixOf(chosen.map(({ features }) => features)), y: float32(targets, [targets.length, 1]) };
  for (let i = 0; i < STEPS; i++) await step(batch);
  return { ...moments, weights: await workspace.read() };
}
