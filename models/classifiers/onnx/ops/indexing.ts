// The one primitive that indexes picks rows of a table, so these operators first number what they pick as rows.

import { computeStrides, type Dim, formatShape, multiplyDims, type Shape } from '../../../../kernels/graph/shape.js';
import type { Tensor } from '../../../../kernels/graph/tensor.js';
import { range } from '../../../../shared/math.js';
import { makeConstant, tryConstantNumbers } from '../constant-folding.js';
import type { Operators } from './operator-call.js';
import { axisLength, gatherAlong } from './shapes.js';

const toInteger = ({ trace }: Tensor, dim: Dim) =>
  typeof dim === 'number' ? trace.constant(dim, 'int32') : trace.length(dim).cast('int32');

/** Counts negative indices from the end of an axis. Indices that are constants must lie inside it. */
function resolveIndices(indices: Tensor, x: Tensor, axis: number): Tensor {
  const constants = tryConstantNumbers(indices);
  if (!constants) return indices.add(toInteger(x, x.shape[axis])).where(toInteger(x, 0).greater(indices), indices);
  // This refuses a fixed position along the batch, which would lie outside a smaller one.
  const length = axisLength(x, axis);
  const counted = constants.map((index) => (index < 0 ? index + length : index));
  if (counted.some((index) => index < 0 || index >= length))
    throw new RangeError(`an index lies outside ${formatShape(x.shape)}`);
  return makeConstant(x.trace, counted, [counted.length], 'int32').reshape(indices.shape);
}

/** Each position along one axis of `shape`, ready to broadcast along the others. */
const positionsAlong = ({ trace }: Tensor, shape: Shape, axis: number) =>
  trace.iota(shape[axis]).reshape(shape.map((dim, each) => (each === axis ? dim : 1)));

/** What stands in `x` at each set of `coordinates`, which index its leading axes and broadcast to `shape`. */
function gatherAt(x: Tensor, coordinates: Tensor[], shape: Shape): Tensor {
  const leading = x.shape.slice(0, coordinates.length);
  const strides = computeStrides(leading);
  const rows = coordinates.map((each, axis) => each.mul(toInteger(x, strides[axis]))).reduce((a, b) => a.add(b));
  return x.reshape([multiplyDims(leading), ...x.shape.slice(leading.length)]).gather(rows.broadcastTo(shape));
}

export const indexingOperators: Operators = {
  Gather: ([x, indices], call) => {
    const axis = x.axis(call.number('axis', 0));
    // PyTorch refuses a negative id in an embedding, so its ids need no second look.
    const isEmbedding = x.op.kind === 'variable' && x.rank === 2 && axis === 0 && !tryConstantNumbers(indices);
    const resolved = isEmbedding ? indices : resolveIndices(indices, x, axis);
    const constants = tryConstantNumbers(resolved);
    if (constants?.length === 1)
      return x.slice(axis, constants[0], constants[0] + 1).reshape(x.shape.toSpliced(axis, 1, ...indices.shape));
    const rows = gatherAlong(x, axis, resolved);
    if (!call.has('padding_idx')) return rows;
    return rows.stopGradient().where(indices.equal(call.number('padding_idx')).reshape([...indices.shape, 1]), rows);
  },
  GatherElements: ([x, indices], call) => {
    const axis = x.axis(call.number('axis', 0));
    if (indices.rank !== x.rank)
      throw new RangeError(`indices of ${formatShape(indices.shape)} do not fit ${formatShape(x.shape)}`);
    const coordinates = range(x.rank).map((each) =>
      each === axis ? resolveIndices(indices, x, axis) : positionsAlong(x, indices.shape, each),
    );
    return gatherAt(x, coordinates, indices.shape);
  },
  GatherND: ([x, indices], call) => {
    const sharedAxes = call.number('batch_dims', 0);
    const indexedAxes = axisLength(indices, -1);
    if (sharedAxes >= indices.rank || sharedAxes + indexedAxes > x.rank)
      throw new RangeError(`indices of ${formatShape(indices.shape)} do not fit ${formatShape(x.shape)}`);
    const shape = indices.shape.slice(0, -1);
    const coordinates = [
      ...range(sharedAxes).map((axis) => positionsAlong(x, shape, axis)),
      ...range(indexedAxes).map((i) => resolveIndices(indices.slice(-1, i, i + 1).reshape(shape), x, sharedAxes + i)),
    ];
    return gatherAt(x, coordinates, shape);
  },
};
