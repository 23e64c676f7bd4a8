import type { Compute } from '../../kernels/engine.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Trace, Traced } from '../../kernels/graph/trace.js';
import { range } from '../../shared/math.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { countElements, float32, type HostTensor, type Tensors } from '../../shared/tensor/tensor.js';
import { nextSeed } from './learner.js';
import { createOptimizer } from './optimizers.js';

/** `count` row numbers below `size`, drawn with replacement. */
export const sampleRowIndices = (size: number, count: number, random: SeededRandom) =>
  range(count).map(() => random.below(size));

export function normalNoise(shape: number[], random: SeededRandom): HostTensor {
  return float32(
    new Float32Array(countElements(shape)).map(() => random.normal()),
    shape,
  );
}

export interface FitLoop<In extends string> {
  weights: Tensors;
  constants?: Tensors;
  steps: number;
  lr: number;
  random: SeededRandom;
  /** The inputs of one step. They have the same shapes each time. */
  batch(random: SeededRandom): Record<In, HostTensor>;
  loss(batch: Traced<In>, seed: Tensor, trace: Trace): Tensor;
}

/** Takes steps of a fresh Adam down a loss, and returns the weights. */
export async function fitWithAdam<In extends string>(
  compute: Compute,
  { weights, constants, steps, lr, random, batch, loss }: FitLoop<In>,
): Promise<Tensors> {
  if (steps === 0) return weights;
  const optimizer = createOptimizer({ name: 'adam', lr }, weights);
  const workspace = await compute.load({ ...weights, ...optimizer.state, ...constants });
  const nextBatch = () => ({ ...batch(random), seed: nextSeed(random) });
  const firstBatch = nextBatch();
  const step = workspace.step(firstBatch, (inputs, trace) => optimizer.minimize(loss(inputs, inputs.seed, trace)));
  for (let i = 0; i < steps; i++) await step(i === 0 ? firstBatch : nextBatch());
  return workspace.read(Object.keys(weights));
}
