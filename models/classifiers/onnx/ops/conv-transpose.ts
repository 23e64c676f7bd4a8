import { convTranspose2d } from '../../../../kernels/graph/convolution.js';
import { formatShape } from '../../../../kernels/graph/shape.js';
import type { Tensor } from '../../../../kernels/graph/tensor.js';
import { range } from '../../../../shared/math.js';
import { isZero } from '../constant-folding.js';
import { perChannel } from './conv-pool.js';
import type { OperatorCall, Operators } from './operator-call.js';
import { axisLength, pad } from './shapes.js';

/** How a transposed convolution spreads one axis. */
interface SpreadAxis {
  size: number;
  stride: number;
  dilation: number;
  /** How much is cut from the start of the full result. */
  padding: number;
  /** How much longer the output is than if `padding` were cut from both ends. */
  outputPadding: number;
  outputLength: number;
}

const MAX_SPAN = 1024;

function parseSpreadAxes(x: Tensor, filters: Tensor, call: OperatorCall): SpreadAxis[] {
  const count = x.rank - 2;
  const mode = call.choice('auto_pad', ['NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER']);
  return range(count).map((i) => {
    const read = (name: string, position = i): number | undefined => call.numbers(name, [])[position];
    const [length, size] = [x, filters].map((each) => axisLength(each, i + 2));
    const stride = read('strides') ?? 1;
    const dilation = read('dilations') ?? 1;
    const fullLength = (length - 1) * stride + (size - 1) * dilation + 1;
    const uncutLength = fullLength + (read('output_padding') ?? 0);
    const requestedLength =
      call.numbers('output_shape', []).at(i - count) ?? (mode.startsWith('SAME') ? length * stride : undefined);
    const outputLength = requestedLength ?? uncutLength - (read('pads') ?? 0) - (read('pads', i + count) ?? 0);
    const half = Math.max(0, uncutLength - outputLength) / 2;
    const requestedPadding = mode === 'SAME_UPPER' ? Math.floor(half) : Math.ceil(half);
    const padding = requestedLength === undefined ? (read('pads') ?? 0) : requestedPadding;
    if (!(Math.min(stride, dilation, outputLength) >= 1 && padding >= 0 && size * dilation <= MAX_SPAN))
      throw new RangeError(`filters of ${formatShape(filters.shape)} do not fit ${formatShape(x.shape)}`);
    return { size, stride, dilation, padding, outputPadding: outputLength - fullLength + 2 * padding, outputLength };
  });
}

/** Adds up windows that start `stride` apart. `axis` counts the windows, and the next axis their taps; the two become one. */
function overlapAdd(
  windows: Tensor,
  axis: number,
  { size, stride, dilation, padding, outputLength }: SpreadAxis,
): Tensor {
  const count = axisLength(windows, axis);
  const dilated = pad(windows.reshape(windows.shape.toSpliced(axis + 2, 0, 1)), axis + 2, 0, dilation - 1);
  // Cut into pieces of one stride, the windows' first pieces tile the axis, and so do their second pieces, a stride later.
  const pieceCount = Math.ceil(((size - 1) * dilation + 1) / stride);
  const taps = dilated.reshape(windows.shape.with(axis + 1, size * dilation));
  const whole = pad(taps, axis + 1, 0, pieceCount * stride - size * dilation);
  const sum = range(pieceCount)
    .map((piece) => {
      const tiled = whole.slice(axis + 1, piece * stride, (piece + 1) * stride);
      return pad(tiled, axis, piece, pieceCount - 1 - piece);
    })
    .reduce((a, b) => a.add(b));
  const length = (count + pieceCount - 1) * stride;
  return pad(sum.reshape(windows.shape.toSpliced(axis, 2, length)), axis, -padding, outputLength + padding - length);
}

/** One product gives every input position's window, and then the windows are added up along each axis. */
function composeConvTranspose(x: Tensor, filters: Tensor, axes: SpreadAxis[], groups: number): Tensor {
  const [batch, , ...lengths] = x.shape;
  const [, outputsPerGroup, ...sizes] = filters.shape;
  const inputsPerGroup = axisLength(x, 1) / groups;
  const rows = x.reshape([batch, groups, inputsPerGroup, -1]).transpose([1, 0, 3, 2]);
  const products = rows.reshape([groups, -1, inputsPerGroup]).matmul(filters.reshape([groups, inputsPerGroup, -1]));
  const channelAxis = 2 + axes.length;
  const windows = products
    .reshape([groups, batch, ...lengths, outputsPerGroup, ...sizes])
    .transpose([1, 0, channelAxis, ...axes.flatMap((_, i) => [2 + i, channelAxis + 1 + i])])
    .reshape([batch, -1, ...lengths.flatMap((length, i) => [length, sizes[i]])]);
  return axes.reduce((y, spread, i) => overlapAdd(y, 2 + i, spread), windows);
}

/** The primitive takes images, and windows that are the same along both sides and have no dilation. */
function fitsPrimitive(axes: SpreadAxis[]): boolean {
  if (axes.length !== 2) return false;
  const [height, width] = axes;
  const settings = ['size', 'stride', 'dilation', 'padding', 'outputPadding'] as const;
  const isSquare = settings.every((setting) => height[setting] === width[setting]);
  return isSquare && height.dilation === 1 && height.outputPadding >= 0 && height.outputPadding < height.stride;
}

export const convTransposeOperators: Operators = {
  ConvTranspose: ([x, filters, bias], call) => {
    const groups = call.number('group', 1);
    const channels = axisLength(x, 1);
    if (x.rank < 3 || filters.rank !== x.rank || filters.shape[0] !== channels || channels % groups !== 0)
      throw new RangeError(
        `Cannot convolve ${formatShape(x.shape)} with ${formatShape(filters.shape)} in ${groups} groups`,
      );
    const axes = parseSpreadAxes(x, filters, call);
    const y =
      call.scope.format >= 2 && fitsPrimitive(axes)
        ? convTranspose2d(x, filters, { ...axes[0], groups })
        : composeConvTranspose(x, filters, axes, groups);
    return bias && !isZero(bias) ? y.add(perChannel(bias, y)) : y;
  },
};
