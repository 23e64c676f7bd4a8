import { batchedInputSpecs, batchInputs, batchOf, sequentialBatches } from '../../datasets/batches.js';
import type { Examples } from '../../datasets/encoding.js';
import type { Compute } from '../../kernels/engine.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import { freeLargeBuffer } from '../../shared/free-buffer.js';
import { mapValues } from '../../shared/objects.js';
import { concatRows, takeRows } from '../../shared/tensor/rows.js';
import { countElements, type HostTensor, type Tensors } from '../../shared/tensor/tensor.js';
import { Pass } from '../nn/layer.js';

const INFERENCE_BATCH_SIZE = 128;
/** A network that labels every pixel keeps large activations for each, so its batches are bounded by their labels. */
const MAX_LABELS_PER_BATCH = 2 ** 17;

/** Runs `f` in inference mode on every example, in batches, and joins the results. */
export async function mapExamples(
  compute: Compute,
  weights: Tensors,
  data: Examples,
  f: (x: Tensor, pass: Pass, labels: Tensor) => Tensor,
): Promise<HostTensor> {
  const step = (await compute.load(weights)).step(batchInputs(data), ({ x, y }, trace) => ({
    result: f(x, new Pass(trace), y),
  }));
  const outputs: HostTensor[] = [];
  const fittingRows = Math.ceil(MAX_LABELS_PER_BATCH / countElements(data.labelTensor?.shape ?? []));
  for (const rows of sequentialBatches(data.size, Math.min(INFERENCE_BATCH_SIZE, fittingRows))) {
    const batch = batchOf(data, rows);
    outputs.push((await step(batch)).result);
    freeLargeBuffer(batch.x.data);
  }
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
