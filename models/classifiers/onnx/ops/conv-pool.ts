// The primitives have square windows on images. Every other window is composed from slices, one for each tap.

import { avgPool2d, conv2d, maxPool2d } from '../../../../kernels/graph/convolution.js';
import { concat } from '../../../../kernels/graph/functions.js';
import type { SlidingWindow } from '../../../../kernels/graph/ir.js';
import { formatShape, multiplyDims, requireFixedDim } from '../../../../kernels/graph/shape.js';
import type { Tensor } from '../../../../kernels/graph/tensor.js';
import { range } from '../../../../shared/math.js';
import { isZero } from '../constant-folding.js';
import type { OperatorCall, Operators } from './operator-call.js';
import { axisLength, pad, stridedSlice } from './shapes.js';

/** A window along one axis. */
interface WindowAxis {
  axis: number;
  size: number;
  stride: number;
  dilation: number;
  /** The padding before and after the axis. */
  before: number;
  after: number;
  outputLength: number;
  /** How far the last window reaches past the padding, when `ceil_mode` rounds the output's length up. */
  overhang: number;
}

const MAX_SIZE = 1024;
const LOWEST = -1e38;

function parseWindowAxes(x: Tensor, sizes: readonly number[], call: OperatorCall): WindowAxis[] {
  if (sizes.length === 0 || sizes.length !== x.rank - 2)
    throw new RangeError(`a window of ${formatShape(sizes)} does not fit ${formatShape(x.shape)}`);
  const pads = call.numbers('pads', []);
  const mode = call.text('auto_pad', 'NOTSET');
  return sizes.map((size, i) => {
    const [stride, dilation] = ['strides', 'dilations'].map((name) => call.numbers(name, [])[i] ?? 1);
    const length = axisLength(x, i + 2);
    const span = (size - 1) * dilation + 1;
    const samePadding = Math.max(0, (Math.ceil(length / stride) - 1) * stride + span - length);
    const half = mode === 'SAME_UPPER' ? Math.floor(samePadding / 2) : Math.ceil(samePadding / 2);
    const [before, after] = mode.startsWith('SAME')
      ? [half, samePadding - half]
      : [pads[i] ?? 0, pads[i + sizes.length] ?? 0];
    const slack = length + before + after - span;
    const rounded = call.number('ceil_mode', 0) && Math.ceil(slack / stride) * stride < length + before;
    const outputLength = (rounded ? Math.ceil(slack / stride) : Math.floor(slack / stride)) + 1;
    if (!(Math.min(size, stride, dilation, outputLength) >= 1 && Math.min(before, after) >= 0 && size <= MAX_SIZE))
      throw new RangeError(`a window of ${formatShape(sizes)} does not fit ${formatShape(x.shape)}`);
    return {
      axis: i + 2,
      size,
      stride,
      dilation,
      before,
      after,
      outputLength,
      overhang: Math.max(0, (outputLength - 1) * stride - slack),
    };
  });
}

function toSquareWindow(windowAxes: WindowAxis[]): SlidingWindow | undefined {
  const { size, stride, before } = windowAxes[0];
  const matchesSquare = (windowAxis: WindowAxis) =>
    windowAxis.size === size &&
    windowAxis.stride === stride &&
    windowAxis.dilation === 1 &&
    windowAxis.before === before &&
    windowAxis.after === before &&
    !windowAxis.overhang;
  return windowAxes.length === 2 && windowAxes.every(matchesSquare) ? { size, stride, padding: before } : undefined;
}

/** For each tap (element) of the window along one axis, the values under it at every output position. */
function sliceTaps(x: Tensor, windowAxis: WindowAxis, padValue = 0): Tensor[] {
  const padded = pad(x, windowAxis.axis, windowAxis.before, windowAxis.after + windowAxis.overhang, padValue);
  return range(windowAxis.size).map((tap) =>
    stridedSlice(padded, windowAxis.axis, tap * windowAxis.dilation, windowAxis.stride, windowAxis.outputLength),
  );
}

function convolve(x: Tensor, filters: Tensor, windowAxes: WindowAxis[], groups: number): Tensor {
  const batch = x.shape[0];
  const outputs = axisLength(filters, 0);
  if (axisLength(x, 1) !== groups * axisLength(filters, 1) || outputs % groups !== 0)
    throw new RangeError(
      `Cannot convolve ${formatShape(x.shape)} with ${formatShape(filters.shape)} in ${groups} groups`,
    );
  // Each axis's taps go after the channels, which is the order of the filters' own values.
  const unfolded = windowAxes.reduce((y, windowAxis) => {
    const taps = sliceTaps(y, windowAxis).map((tap) => tap.reshape(tap.shape.toSpliced(2, 0, 1)));
    return concat(taps, 2).reshape([batch, -1, ...taps[0].shape.slice(3)]);
  }, x);
  const outputLengths = windowAxes.map((windowAxis) => windowAxis.outputLength);
  const columns = unfolded.reshape([batch, groups, -1, multiplyDims(outputLengths)]).transpose([1, 2, 0, 3]);
  const y = filters.reshape([groups, outputs / groups, -1]).matmul(columns.reshape([groups, columns.shape[1], -1]));
  return y
    .reshape([outputs, batch, -1])
    .transpose([1, 0, 2])
    .reshape([batch, outputs, ...outputLengths]);
}

/** How many values each window of a mean is divided by. */
function averagePoolDivisors(x: Tensor, windowAxis: WindowAxis, countsPadding: boolean): Tensor {
  const length = axisLength(x, windowAxis.axis);
  const [low, high] = countsPadding ? [-windowAxis.before, length + windowAxis.after] : [0, length];
  const ones = x.trace.constant(1).broadcastTo([high - low]);
  const margins = { axis: 0, before: windowAxis.before + low, after: windowAxis.after + length - high };
  const counts = sliceTaps(ones, { ...windowAxis, ...margins }).reduce((a, b) => a.add(b));
  return counts.reshape([windowAxis.outputLength, ...range(x.rank - windowAxis.axis - 1).map(() => 1)]);
}

/** Makes `[channels]` broadcast along axis 1 of `x`. */
export const perChannel = (values: Tensor, x: Tensor): Tensor =>
  values.reshape(x.shape.slice(1).map((dim, axis) => (axis === 0 ? dim : 1)));

const overSpatialAxes = (x: Tensor) => ({ axis: range(x.rank).slice(2), keepDims: true });

export const convPoolOperators: Operators = {
  AveragePool: ([x], call) => {
    const windowAxes = parseWindowAxes(x, call.numbers('kernel_shape'), call);
    const square = toSquareWindow(windowAxes);
    const countsPadding = call.number('count_include_pad', 0) !== 0;
    if (square && (countsPadding || square.padding === 0)) return avgPool2d(x, square.size, square);
    return windowAxes.reduce(
      (y, windowAxis) =>
        sliceTaps(y, windowAxis)
          .reduce((a, b) => a.add(b))
          .div(averagePoolDivisors(y, windowAxis, countsPadding)),
      x,
    );
  },
  Conv: ([x, filters, bias], call) => {
    const windowAxes = parseWindowAxes(
      x,
      filters.shape.slice(2).map((size) => requireFixedDim(size, 'A filter')),
      call,
    );
    const square = toSquareWindow(windowAxes);
    const groups = call.number('group', 1);
    const fitsPrimitive = square && (groups === 1 || call.scope.format >= 2);
    const y = fitsPrimitive ? conv2d(x, filters, { ...square, groups }) : convolve(x, filters, windowAxes, groups);
    return bias && !isZero(bias) ? y.add(perChannel(bias, y)) : y;
  },
  GlobalAveragePool: ([x]) => x.mean(overSpatialAxes(x)),
  GlobalMaxPool: ([x]) => x.max(overSpatialAxes(x)),
  MaxPool: ([x], call) => {
    const windowAxes = parseWindowAxes(x, call.numbers('kernel_shape'), call);
    const square = toSquareWindow(windowAxes);
    if (square) return maxPool2d(x, square.size, square);
    // With the last axis first, the first of equal maxima wins, as in PyTorch.
    return windowAxes.reduceRight(
      (y, windowAxis) => sliceTaps(y, windowAxis, LOWEST).reduce((best, tap) => tap.where(tap.greater(best), best)),
      x,
    );
  },
};
