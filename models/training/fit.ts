import { batchedInputSpecs, batchInputs, batchOf, sequentialBatches } from '../../datasets/batches.js';
import type { Examples } from '../../datasets/encoding.js';
import type { Compute } from '../../kernels/engine.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Trace, Traced } from '../../kernels/graph/trace.js';
import { Pass } from '../nn/layer.js';
import { createOptimizer } from './optimizers.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { mapValues, range } from '../../shared/objects.js';
import { countElements, float32, type HostTensor, type Tensors } from '../../shared/tensor/tensor.js';
import { concatRows, takeRows } from '../../shared/tensor/rows.js';
import { nextSeed } from '../../domains/classification/training.js';

const INFERENCE_BATCH_SIZE = 128;

/** Applies `f` to every example. */
export async function mapExamples(
  compute: Compute,
  weights: Tensors,
  data: Examples,
  f: (x: Tensor, pass: Pass) => Tensor,
): Promise<HostTensor> {
  const step = (await compute.load(weights)).step(batchInputs(data), ({ x }, trace) => ({
    result: f(x, new Pass(trace)),
  }));
  const outputs: HostTensor[] = [];
  for (const rows of sequentialBatches(data.size, INFERENCE_BATCH_SIZE))
    outputs.push((await step(batchOf(data, rows))).result);
  return concatRows(outputs);
}

/** Applies `f` to every row of `columns`, which are tensors with equally many rows. */
export async function mapRows<In extends string, Out extends string>(
  compute: Compute,
  weights: Tensors,
  columns: Readonly<Record<In, HostTensor>>,
  f: (rows: Traced<In>, pass: Pass) => Traced<Out>,
): Promise<Record<Out, HostTensor>> {
  const step = (await compute.load(weights)).step(batchedInputSpecs(columns), (rows, trace) =>
    f(rows as Traced<In>, new Pass(trace)),
  );
  const outputs: Tensors[] = [];
  for (const rows of sequentialBatches(Object.values<HostTensor>(columns)[0].shape[0], INFERENCE_BATCH_SIZE))
    outputs.push(await step(selectRows(columns, rows)));
  return mapValues(outputs[0], (_, name) => concatRows(outputs.map((output) => output[name]))) as Record<
    Out,
    HostTensor
  >;
}

export const selectRows = <Name extends string>(columns: Readonly<Record<Name, HostTensor>>, rows: readonly number[]) =>
  mapValues<HostTensor, HostTensor>(columns, (column) => takeRows(column, rows)) as Record<Name, HostTensor>;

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
export async function fit<In extends string>(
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
