import { concat } from '../../../../kernels/graph/functions.js';
import {
  broadcastShapes,
  type Dim,
  formatShape,
  multiplyDims,
  requireFixedDim,
  type Shape,
} from '../../../../kernels/graph/shape.js';
import type { Tensor } from '../../../../kernels/graph/tensor.js';
import { range, total } from '../../../../shared/math.js';
import { float32 } from '../../../../shared/tensor/tensor.js';
import { MAX_LITERAL, makeConstant, requireConstantDims, requireConstantNumbers } from '../constant-folding.js';
import { collapseBatchRepeats, isBatched, withDynamicBatch } from '../fixed-batch.js';
import type { Operators } from './operator-call.js';

const MAX_PARTS = 4096;

export const axisLength = (x: Tensor, axis: number): number =>
  requireFixedDim(x.shape[x.axis(axis)], 'An axis that is cut or padded');

/** A tensor filled with `value`. Shape arithmetic may make empty ones, which never reach a back end. */
const fullTensor = (x: Tensor, shape: Shape, value = 0) => x.trace.constant(value, x.dtype).broadcastTo(shape);

export function pad(x: Tensor, axis: number, before: number, after: number, value = 0): Tensor {
  const crops = before < 0 || after < 0;
  if (crops && axisLength(x, axis) + Math.min(before, after) <= 0)
    return fullTensor(x, x.shape.with(axis, before + axisLength(x, axis) + after), value);
  const margin = (length: number) => (length > 0 ? [fullTensor(x, x.shape.with(axis, length), value)] : []);
  const cropped = crops ? x.slice(axis, Math.max(-before, 0), axisLength(x, axis) + Math.min(after, 0)) : x;
  return concat([...margin(before), cropped, ...margin(after)], axis);
}

/** `count` positions of an axis, `step` apart. */
export function stridedSlice(x: Tensor, axis: number, start: number, step: number, count: number): Tensor {
  const length = axisLength(x, axis);
  if (count <= 0) return fullTensor(x, x.shape.with(axis, 0));
  if (count === length && step === 1) return x;
  if (step === 1 || count === 1) return x.slice(axis, start, start + count);
  if (step < 0) return gatherAlong(x, axis, x.trace.iota(count).mul(step).add(start));
  const end = start + count * step;
  const rows = pad(x, axis, -start, end - length).reshape(x.shape.toSpliced(axis, 1, count, step));
  return rows.slice(axis + 1, 0, 1).reshape(x.shape.with(axis, count));
}

/** Splits an axis into parts of the given lengths, or of one length with a shorter last part. */
function splitAlong(x: Tensor, axis: number, partLengths: number | readonly number[]): Tensor[] {
  const length = axisLength(x, axis);
  const count = typeof partLengths === 'number' ? Math.ceil(length / partLengths) : partLengths.length;
  if (!(count <= MAX_PARTS)) throw new RangeError(`it makes more than ${MAX_PARTS} parts`);
  const lengths =
    typeof partLengths === 'number'
      ? range(count).map((part) => Math.min(partLengths, length - part * partLengths))
      : partLengths;
  return lengths.map((each, part) => stridedSlice(x, axis, total(lengths.slice(0, part)), 1, each));
}

export function gatherAlong(x: Tensor, axis: number, indices: Tensor): Tensor {
  if (axis === 0) return x.gather(indices);
  const rows = x.transpose([axis, ...range(x.rank).toSpliced(axis, 1)]).gather(indices);
  const others = range(x.rank - 1).map((each) => each + indices.rank);
  return rows.transpose(others.toSpliced(axis, 0, ...range(indices.rank)));
}

const modulo = (a: number, b: number) => ((a % b) + b) % b;

/** For each mode of padding, the position inside an axis that one outside it copies. */
const paddingSources = {
  edge: (position: number, length: number) => Math.max(0, Math.min(position, length - 1)),
  reflect: (position: number, length: number) =>
    length === 1 ? 0 : length - 1 - Math.abs(modulo(position, 2 * (length - 1)) - (length - 1)),
  wrap: modulo,
};

function padWithCopies(
  x: Tensor,
  axis: number,
  before: number,
  after: number,
  mode: keyof typeof paddingSources,
): Tensor {
  const length = axisLength(x, axis);
  const count = before + length + after;
  if (length === 0 || count > MAX_LITERAL) throw new RangeError(`it cannot pad ${length} values to ${count}`);
  const positions = range(count).map((position) => paddingSources[mode](position - before, length));
  return gatherAlong(x, axis, makeConstant(x.trace, positions, [count], 'int32'));
}

function reshape(x: Tensor, target: Shape): Tensor {
  if (target.some((dim) => typeof dim === 'number' && dim < -1) || target.filter((dim) => dim === -1).length > 1)
    throw new RangeError(`${formatShape(target)} is not a shape`);
  return x.reshape(target);
}

export const shapeOperators: Operators = {
  Concat: (inputs, call) => {
    const axis = inputs[0].axis(call.number('axis'));
    const parts = inputs.filter(({ shape }) => shape[axis] !== 0);
    const batchedShape = parts.find(({ shape }) => shape.some(isBatched))?.shape ?? [];
    const broadcastBatch = (part: Tensor) => {
      const one = collapseBatchRepeats(part, batchedShape, call.scope.batch);
      return one.broadcastTo(
        one.shape.map((dim, each) =>
          dim === 1 && each !== axis && isBatched(batchedShape[each]) ? batchedShape[each] : dim,
        ),
      );
    };
    return parts.length > 0 ? concat(parts.map(broadcastBatch), axis) : inputs[0];
  },
  Constant: (_, call) => {
    const { trace } = call.scope.pass;
    for (const [kind, dtype] of [
      ['int', 'int32'],
      ['float', 'float32'],
    ] as const) {
      if (call.has(`value_${kind}`)) return makeConstant(trace, [call.number(`value_${kind}`)], [], dtype);
      const values = call.has(`value_${kind}s`) && call.numbers(`value_${kind}s`);
      if (values) return makeConstant(trace, values, [values.length], dtype);
    }
    const { data, shape, dtype } = call.tensor('value');
    return makeConstant(trace, data, shape, dtype);
  },
  ConstantOfShape: ([shape], call) => {
    const { data, dtype } = call.has('value') ? call.tensor('value') : float32([0]);
    return makeConstant(shape.trace, data, [], dtype).broadcastTo(requireConstantDims(shape));
  },
  DepthToSpace: ([x], call) => {
    const size = call.number('blocksize');
    const [batch, , height, width] = x.shape;
    const blocks =
      call.choice('mode', ['DCR', 'CRD']) === 'DCR'
        ? x.reshape([batch, size, size, -1, height, width]).transpose([0, 3, 4, 1, 5, 2])
        : x.reshape([batch, -1, size, size, height, width]).transpose([0, 1, 4, 2, 5, 3]);
    return blocks.reshape([batch, -1, multiplyDims([height, size]), multiplyDims([width, size])]);
  },
  Expand: ([x, shape], call) => {
    const [source, target] = call.alignOperands([x, fullTensor(x, requireConstantDims(shape))]);
    return source.broadcastTo(broadcastShapes(source.shape, target.shape));
  },
  Flatten: ([x], call) => {
    const axis = call.number('axis', 1);
    return x.reshape([multiplyDims(x.shape.slice(0, axis)), multiplyDims(x.shape.slice(axis))]);
  },
  Pad: ([x, pads, value, axes], call) => {
    const mode = call.choice('mode', ['constant', 'edge', 'reflect', 'wrap']);
    const margins = requireConstantNumbers(pads);
    const along = axes ? requireConstantNumbers(axes) : range(x.rank);
    const [padValue] = value ? requireConstantNumbers(value) : [0];
    return along.reduce((y, axis, i) => {
      const [before, after] = [margins[i], margins[i + along.length]];
      if (mode === 'constant' || (before <= 0 && after <= 0)) return pad(y, x.axis(axis), before, after, padValue);
      const cropped = pad(y, x.axis(axis), Math.min(before, 0), Math.min(after, 0));
      return padWithCopies(cropped, x.axis(axis), Math.max(before, 0), Math.max(after, 0), mode);
    }, x);
  },
  Range: ([start, limit, delta]) => {
    const [from] = requireConstantNumbers(start);
    const [to] = requireConstantDims(limit);
    const [step] = requireConstantNumbers(delta);
    const count =
      from === 0 && step === 1 && isBatched(to)
        ? to
        : Math.max(0, Math.ceil((requireFixedDim(to, 'A range') - from) / step));
    return start.trace.iota(count).cast(start.dtype).mul(step).add(from);
  },
  Reshape: ([x, shape], call) => {
    const { batch } = call.scope;
    const target = requireConstantDims(shape).map((dim, axis) =>
      dim === 0 && !call.number('allowzero', 0) ? (x.shape[axis] ?? 0) : dim,
    );
    return reshape(x, batch === undefined ? target : withDynamicBatch(x, target, batch));
  },
  SequenceAt: ([, position], { node, scope }) => {
    const part = scope.sequences.get(node.inputs[0])?.at(requireConstantNumbers(position)[0]);
    if (!part) throw new RangeError('the sequence has no such position');
    return part;
  },
  Shape: ([x], call) => {
    const dims = x.shape.slice(call.number('start', 0), call.number('end', x.rank));
    const entry = (dim: Dim) => x.trace.length(dim).cast('int32').reshape([1]);
    return dims.length > 0 ? concat(dims.map(entry), 0) : x.trace.literal([], [0], 'int32');
  },
  Size: ([x]) => x.trace.length(multiplyDims(x.shape)).cast('int32'),
  Slice: ([x, starts, ends, axes, steps], call) => {
    const from = requireConstantNumbers(starts);
    const to = requireConstantDims(ends);
    const along = axes ? requireConstantNumbers(axes) : range(from.length);
    const strides = call.list('steps', steps);
    return along.reduce((y, requestedAxis, i) => {
      const axis = x.axis(requestedAxis);
      const step = strides[i] ?? 1;
      const stop = to[i];
      const toEnd =
        typeof stop === 'number' ? stop >= 2 ** 31 - 1 : formatShape([stop]) === formatShape([y.shape[axis]]);
      if (from[i] === 0 && step === 1 && toEnd) return y;
      const length = axisLength(y, axis);
      const bound = (position: number) => {
        const counted = position < 0 ? position + length : position;
        return step > 0 ? Math.max(0, Math.min(counted, length)) : Math.max(-1, Math.min(counted, length - 1));
      };
      const start = bound(from[i]);
      const end = bound(requireFixedDim(stop, 'A slice'));
      return stridedSlice(y, axis, start, step, Math.ceil((end - start) / step));
    }, x);
  },
  Split: ([x, split], call) => {
    const axis = x.axis(call.number('axis', 0));
    const lengths = call.list('split', split);
    return splitAlong(
      x,
      axis,
      lengths.length > 0 ? lengths : Math.ceil(axisLength(x, axis) / call.node.outputs.length),
    );
  },
  SplitToSequence: ([x, split], call) => {
    const axis = x.axis(call.number('axis', 0));
    const lengths = split ? requireConstantNumbers(split) : [1];
    const parts = splitAlong(x, axis, split?.rank === 1 ? lengths : lengths[0]);
    const squeezed = (part: Tensor) => part.reshape(x.shape.toSpliced(axis, 1));
    call.scope.sequences.set(call.node.outputs[0], split || call.number('keepdims', 1) ? parts : parts.map(squeezed));
    return [];
  },
  Squeeze: ([x, axes], call) => {
    const along = call.list('axes', axes).map((axis) => x.axis(axis));
    return x.reshape(x.shape.filter((dim, axis) => (along.length > 0 ? !along.includes(axis) : dim !== 1)));
  },
  Tile: ([x, repeats]) => {
    const counts = requireConstantDims(repeats);
    const spread = x
      .reshape(x.shape.flatMap((dim) => [1, dim]))
      .broadcastTo(x.shape.flatMap((dim, axis) => [counts[axis], dim]));
    return spread.reshape(x.shape.map((dim, axis) => multiplyDims([counts[axis], dim])));
  },
  Transpose: ([x], call) => x.transpose(call.numbers('perm', range(x.rank).reverse())),
  Trilu: ([x, offset], call) => {
    const [rows, columns] = [-2, -1].map((axis) => x.trace.iota(axisLength(x, axis)));
    const diagonal = rows.reshape([-1, 1]).add(offset ? requireConstantNumbers(offset)[0] : 0);
    return x.where((call.number('upper', 1) ? diagonal.greater(columns) : columns.greater(diagonal)).equal(0), 0);
  },
  Unsqueeze: ([x, axes], call) => {
    const requestedAxes = call.list('axes', axes);
    const along = requestedAxes
      .map((axis) => (axis < 0 ? axis + x.rank + requestedAxes.length : axis))
      .sort((a, b) => a - b);
    return x.reshape(along.reduce((shape, axis) => shape.toSpliced(axis, 0, 1), x.shape));
  },
};
