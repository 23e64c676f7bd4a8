// The primitives have square windows on images. Every other window is composed from slices, one for each tap.

import { avgPool2d, concat, conv2d, maxPool2d } from '../../../kernels/graph/functions.js';
import type { Window } from '../../../kernels/graph/ir.js';
import { fixed, product, showShape } from '../../../kernels/graph/shape.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import { range } from '../../../shared/records.js';
import { isZero } from '../known.js';
import type { Call, Operators } from './call.js';
import { every, lengthAt, pad } from './shapes.js';

/** A window along one axis. */
interface Side {
  axis: number;
  size: number;
  stride: number;
  dilation: number;
  before: number;
  after: number;
  places: number;
  /** How far the last window reaches past the padding, when the number of places is rounded up. */
  overhang: number;
}

const MAX_SIZE = 1024;
const LOWEST = -1e38;

function sidesOf(x: Tensor, sizes: readonly number[], call: Call): Side[] {
  if (sizes.length === 0 || sizes.length !== x.rank - 2)
    throw new RangeError(`a window of ${showShape(sizes)} does not fit ${showShape(x.shape)}`);
  const pads = call.numbers('pads', []);
  const mode = call.text('auto_pad', 'NOTSET');
  return sizes.map((size, i) => {
    const [stride, dilation] = ['strides', 'dilations'].map((name) => call.numbers(name, [])[i] ?? 1);
    const length = lengthAt(x, i + 2);
    const span = (size - 1) * dilation + 1;
    const same = Math.max(0, (Math.ceil(length / stride) - 1) * stride + span - length);
    const half = mode === 'SAME_UPPER' ? Math.floor(same / 2) : Math.ceil(same / 2);
    const [before, after] = mode.startsWith('SAME') ? [half, same - half] : [pads[i] ?? 0, pads[i + sizes.length] ?? 0];
    const room = length + before + after - span;
    const rounded = call.number('ceil_mode', 0) && Math.ceil(room / stride) * stride < length + before;
    const places = (rounded ? Math.ceil(room / stride) : Math.floor(room / stride)) + 1;
    if (!(Math.min(size, stride, dilation, places) >= 1 && Math.min(before, after) >= 0 && size <= MAX_SIZE))
      throw new RangeError(`a window of ${showShape(sizes)} does not fit ${showShape(x.shape)}`);
    return {
      axis: i + 2,
      size,
      stride,
      dilation,
      before,
      after,
      places,
      overhang: Math.max(0, (places - 1) * stride - room),
    };
  });
}

function asSquare(sides: Side[]): Window | undefined {
  const { size, stride, before } = sides[0];
  const plain = (side: Side) =>
    side.size === size &&
    side.stride === stride &&
    side.dilation === 1 &&
    side.before === before &&
    side.after === before &&
    !side.overhang;
  return sides.length === 2 && sides.every(plain) ? { size, stride, padding: before } : undefined;
}

/** For each tap of the window along one axis, what lies under it at every place. */
function tapsOf(x: Tensor, side: Side, filler = 0): Tensor[] {
  const padded = pad(x, side.axis, side.before, side.after + side.overhang, filler);
  return range(side.size).map((tap) => every(padded, side.axis, tap * side.dilation, side.stride, side.places));
}

function convolve(x: Tensor, filters: Tensor, sides: Side[], groups: number): Tensor {
  const batch = x.shape[0];
  const outputs = lengthAt(filters, 0);
  if (lengthAt(x, 1) !== groups * lengthAt(filters, 1) || outputs % groups !== 0)
    throw new RangeError(`Cannot convolve ${showShape(x.shape)} with ${showShape(filters.shape)} in ${groups} groups`);
  // Each axis's taps go after the channels, which is the order of the filters' own values.
  const unfolded = sides.reduce((y, side) => {
    const taps = tapsOf(y, side).map((tap) => tap.reshape(tap.shape.toSpliced(2, 0, 1)));
    return concat(taps, 2).reshape([batch, -1, ...taps[0].shape.slice(3)]);
  }, x);
  const places = sides.map((side) => side.places);
  const columns = unfolded.reshape([batch, groups, -1, product(places)]).transpose([1, 2, 0, 3]);
  const y = filters.reshape([groups, outputs / groups, -1]).matmul(columns.reshape([groups, columns.shape[1], -1]));
  return y
    .reshape([outputs, batch, -1])
    .transpose([1, 0, 2])
    .reshape([batch, outputs, ...places]);
}

/** How many values each window of a mean is divided by. */
function divisors(x: Tensor, side: Side, countsPadding: boolean): Tensor {
  const length = lengthAt(x, side.axis);
  const [low, high] = countsPadding ? [-side.before, length + side.after] : [0, length];
  const ones = x.trace.constant(1).broadcastTo([high - low]);
  const margins = { axis: 0, before: side.before + low, after: side.after + length - high };
  const counts = tapsOf(ones, { ...side, ...margins }).reduce((a, b) => a.add(b));
  return counts.reshape([side.places, ...range(x.rank - side.axis - 1).map(() => 1)]);
}

/** Makes `[channels]` broadcast along axis 1 of `x`. */
export const perChannel = (values: Tensor, x: Tensor): Tensor =>
  values.reshape(x.shape.slice(1).map((dim, axis) => (axis === 0 ? dim : 1)));

const overPlaces = (x: Tensor) => ({ axis: range(x.rank).slice(2), keepDims: true });

export const windows: Operators = {
  AveragePool: ([x], call) => {
    const sides = sidesOf(x, call.numbers('kernel_shape'), call);
    const square = asSquare(sides);
    const countsPadding = call.number('count_include_pad', 0) !== 0;
    if (square && (countsPadding || square.padding === 0)) return avgPool2d(x, square.size, square);
    return sides.reduce(
      (y, side) =>
        tapsOf(y, side)
          .reduce((a, b) => a.add(b))
          .div(divisors(y, side, countsPadding)),
      x,
    );
  },
  Conv: ([x, filters, bias], call) => {
    const sides = sidesOf(
      x,
      filters.shape.slice(2).map((size) => fixed(size, 'A filter')),
      call,
    );
    const square = asSquare(sides);
    const groups = call.number('group', 1);
    const y = square && groups === 1 ? conv2d(x, filters, square) : convolve(x, filters, sides, groups);
    return bias && !isZero(bias) ? y.add(perChannel(bias, y)) : y;
  },
  GlobalAveragePool: ([x]) => x.mean(overPlaces(x)),
  GlobalMaxPool: ([x]) => x.max(overPlaces(x)),
  MaxPool: ([x], call) => {
    const sides = sidesOf(x, call.numbers('kernel_shape'), call);
    const square = asSquare(sides);
    if (square) return maxPool2d(x, square.size, square);
    // With the last axis first, the first of equal maxima wins, as in PyTorch.
    return sides.reduceRight(
      (y, side) => tapsOf(y, side, LOWEST).reduce((best, tap) => tap.where(tap.greater(best), best)),
      x,
    );
  },
};
