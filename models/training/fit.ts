import type { Compute } from '../../kernels/engine.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Trace, Traced } from '../../kernels/graph/trace.js';
import { range } from '../../shared/math.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { countElements, float32, type HostTensor, type Tensors } from '../../shared/tensor/tensor.js';
import { Learner } from './learner.js';

/** `count` row numbers below `size`, drawn with replacement. */
export const sampleRowIndices = (size: number, count: number, random: SeededRandom) =>
  range(count).map(() => random.below(size));

/** A tensor of standard normal values. */
export function normalNoise(shape: number[], random: SeededRandom): HostTensor {
  return float32(
    new Float32Array(countElements(shape)).map(() => random.normal()),
    shape,
  );
}

/** What `fitWithAdam` takes. */
export interface FitLoop<In extends string> {
  weights: Tensors;
  constants?: Tensors;
  steps: number;
  lr: number;
  /** Each step draws its batch from it, and then its seed. */
  random: SeededRandom;
  /** The inputs of one step. They have the same shapes each time. */
  batch(random: SeededRandom): Record<In, HostTensor>;
  loss(batch: Traced<In>, seed: Tensor, trace: Trace): Tensor;
}

/** Minimises a loss with a fresh Adam optimiser on randomly drawn batches, and returns the weights. */
export async function fitWithAdam<In extends string>(
  compute: Compute,
  { weights, constants, steps, lr, random, batch, loss }: FitLoop<In>,
): Promise<Tensors> {
  if (steps === 0) return weights;
  const firstBatch = batch(random);
  function* batches() {
    yield firstBatch;
    for (let step = 1; step < steps; step++) yield batch(random);
  }
  const settings = { optimizer: { name: 'adam', lr } } as const;
  const learner = await Learner.load(compute, weights, { weights, constants, settings });
  const result = await learner.train({
    batches: batches(),
    inputs: firstBatch,
    loss: (inputs, { trace }) => loss(inputs as Traced<In>, inputs.seed, trace),
    dropoutSeeds: random,
    trackLoss: false,
  });
  return result.weights;
}
