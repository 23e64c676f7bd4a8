import { range } from '../shared/math.js';
import { mapValues } from '../shared/objects.js';
import type { SeededRandom } from '../shared/random/seeded.js';
import { countElements, float32, type HostTensor, type Tensors } from '../shared/tensor/tensor.js';
import type { Examples } from './encoding.js';
import { batchLabels, getLabelSpec } from './objectives/index.js';
import { BATCH } from './symbolic-batch-size.js';

/** The inputs of a step that takes a batch of these examples. */
export const batchInputs = (examples: Pick<Examples, 'shape'> & Partial<Examples>) =>
  ({
    x: { dtype: 'float32', shape: [BATCH, ...examples.shape] },
    y: getLabelSpec(examples),
  }) as const;

/** The inputs of a step that takes any number of these tensors' rows. */
export const batchedInputSpecs = (columns: Tensors) =>
  mapValues(columns, ({ dtype, shape }) => ({ dtype, shape: [BATCH, ...shape.slice(1)] }));

export function batchOf(examples: Examples, rows: readonly number[]): { x: HostTensor; y: HostTensor } {
  const width = countElements(examples.shape);
  const features = new Float32Array(rows.length * width);
  for (let i = 0; i < rows.length; i++) examples.write(rows[i], features, i * width);
  return { x: float32(features, [rows.length, ...examples.shape]), y: batchLabels(examples, rows) };
}

/** One pass over the row numbers, in order. The last batch may be short. */
export function* sequentialBatches(size: number, batchSize: number): Generator<number[]> {
  for (let start = 0; start < size; start += batchSize)
    yield range(Math.min(batchSize, size - start)).map((row) => start + row);
}

/** `steps` batches of row numbers, from as many freshly shuffled passes as that takes. */
export function* shuffledBatches(
  size: number,
  batchSize: number,
  steps: number,
  random: SeededRandom,
): Generator<number[]> {
  for (let step = 0; step < steps && size > 0; ) {
    const order = random.shuffled(range(size));
    for (let start = 0; start < size && step < steps; start += batchSize, step++)
      yield order.slice(start, start + batchSize);
  }
}
