// A file without a dynamic axis has its example's batch size baked into its constants. These functions put the symbolic
// batch size in its place.

import {
  type Dim,
  formatShape,
  multiplyDims,
  padRank,
  resolveDim,
  resolveShape,
  type Shape,
} from '../../../kernels/graph/shape.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import { collectAncestors } from '../../../kernels/graph/trace.js';
import { range } from '../../../shared/math.js';
import { countElements } from '../../../shared/tensor/tensor.js';
import { BATCH } from './constant-folding.js';

export const isBatched = (dim: Dim | undefined): boolean => typeof dim === 'object';

const batchAxis = ({ shape }: Tensor) => shape.findIndex(isBatched);
const countAfter = (shape: Shape, axis: number) => countElements(resolveShape(shape.slice(axis + 1), { batch: 1 }));

/**
 * Tracks the batch axis through every tensor that `result` is computed from. An axis may hold more than the batch, as
 * in [time x batch] or [batch x heads], and `runs` says how many consecutive positions along it belong to one example.
 * `mixed` is set if some op combines different examples.
 */
function trackBatchAxis(result: Tensor): { runs: Map<Tensor, number>; mixed: boolean } {
  const runs = new Map<Tensor, number>();
  let mixed = false;
  for (const tensor of collectAncestors([result])) {
    const { op, args, shape } = tensor;
    const axis = batchAxis(tensor);
    const [first, ...others] = args.flatMap((arg) => runs.get(arg) ?? []);
    if (op.kind === 'input' && axis >= 0) runs.set(tensor, 1);
    if (first === undefined) continue;
    const run =
      op.kind === 'reshape' ? (first * countAfter(args[0].shape, batchAxis(args[0]))) / countAfter(shape, axis) : first;
    mixed ||=
      shape.filter(isBatched).length !== 1 ||
      others.some((other) => other !== run) ||
      !Number.isInteger(run) ||
      resolveDim(shape[axis], { batch: 1 }) % run !== 0 ||
      (op.kind === 'logSoftmax' && axis === shape.length - 1) ||
      (op.kind === 'gather' && isBatched(args[0].shape[0]));
    if (axis >= 0) runs.set(tensor, run);
  }
  return { runs, mixed };
}

/**
 * Whether a result combines different examples. If not, the rewrites below are safe: each example gets the output that
 * the file gives it at the file's own batch size.
 */
export const mixesExamples = (result: Tensor): boolean => trackBatchAxis(result).mixed;

/** The shape to give `x`, for a `target` that was written for `batch` examples. */
export function withDynamicBatch(x: Tensor, target: Shape, batch: number): Shape {
  const axis = batchAxis(x);
  if (axis < 0 || target.some(isBatched)) return target;
  const targetLengths = resolveShape(target, {});
  const inferredLength = countElements(resolveShape(x.shape, { batch })) / -countElements(targetLengths);
  const lengths = targetLengths.map((length) => (length === -1 ? inferredLength : length));
  const stride = (trackBatchAxis(x).runs.get(x) ?? 1) * countAfter(x.shape, axis);
  const candidateAxes = range(lengths.length).filter((each) => {
    const after = countAfter(lengths, each);
    return stride % after === 0 && (after * lengths[each]) % (stride * batch) === 0;
  });
  // Only a batch of one can fit several. Attention merges it with the heads after it, but not with the features.
  const chosen =
    candidateAxes.find((each) => lengths[each] === batch) ??
    candidateAxes.findLast((each) => each < lengths.length - 1) ??
    candidateAxes[0];
  if (chosen === undefined)
    throw new RangeError(`no axis of ${formatShape(target)} can hold the batch of ${formatShape(x.shape)}`);
  return (lengths as Shape).with(chosen, multiplyDims([lengths[chosen] / batch, BATCH]));
}

function repeatsAlong({ op, args, shape }: Tensor, axis: number): boolean {
  if (op.kind === 'broadcast') return padRank(args[0].shape, shape.length)[axis] === 1;
  if (op.kind === 'slice') return repeatsAlong(args[0], axis);
  if (op.kind !== 'literal') return false;
  const step = countAfter(shape, axis);
  const length = resolveDim(shape[axis], {});
  return op.values.every((value, i) => Math.floor(i / step) % length === 0 || value === op.values[i - step]);
}

/**
 * If `x` only repeats itself `batch` times to match `other`, as a class token does, returns one copy, which broadcasts
 * to any batch.
 */
export function collapseBatchRepeats(x: Tensor, other: Shape, batch: number | undefined): Tensor {
  if (batch === undefined) return x;
  const axis = x.shape.findIndex((length, each) => {
    const dim = other[other.length - x.rank + each];
    return isBatched(dim) && length !== 1 && length === resolveDim(dim, { batch }) && repeatsAlong(x, each);
  });
  return axis < 0 ? x : x.slice(axis, 0, 1);
}
