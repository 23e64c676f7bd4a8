// Resizing is separable: along each axis in turn, an output is a weighted sum of a few inputs.

import { type Dim, requireFixedDim, sameDim } from '../../../../kernels/graph/shape.js';
import type { Tensor } from '../../../../kernels/graph/tensor.js';
import { range, total } from '../../../../shared/math.js';
import { MAX_LITERAL, makeConstant, requireConstantDims, requireConstantNumbers } from '../constant-folding.js';
import type { OperatorCall, Operators } from './operator-call.js';
import { axisLength, gatherAlong } from './shapes.js';

interface ResizedAxis {
  readonly axis: number;
  readonly inputLength: number;
  readonly outputLength: number;
  /** Not always the ratio of the lengths, since those are whole. */
  readonly scale: number;
}

/** An input's position along an axis, and its weight in one output. */
interface Tap {
  readonly position: number;
  readonly weight: number;
}

const halfPixel = (position: number, { scale }: ResizedAxis) => (position + 0.5) / scale - 0.5;

/** From a position in the output to one in the input. Of each table, the first is ONNX's default. */
const coordinateTransforms: Record<string, (position: number, axis: ResizedAxis) => number> = {
  half_pixel: halfPixel,
  half_pixel_symmetric: (position, axis) =>
    halfPixel(position, axis) + (axis.inputLength - axis.outputLength / axis.scale) / 2,
  pytorch_half_pixel: (position, axis) => (axis.outputLength > 1 ? halfPixel(position, axis) : 0),
  align_corners: (position, axis) => (position * (axis.inputLength - 1)) / Math.max(1, axis.outputLength - 1),
  asymmetric: (position, { scale }) => position / scale,
};

const roundings: Record<string, (position: number) => number> = {
  round_prefer_floor: (position) => Math.ceil(position - 0.5),
  round_prefer_ceil: (position) => Math.floor(position + 0.5),
  floor: Math.floor,
  ceil: Math.ceil,
};

const linearWeight = (distance: number) => Math.max(0, 1 - distance);

/** Keys's cubic convolution kernel, with the coefficient `a`. */
function cubicWeight(distance: number, a: number): number {
  if (distance <= 1) return (a + 2) * distance ** 3 - (a + 3) * distance ** 2 + 1;
  return distance < 2 ? a * (distance - 1) * (distance - 2) ** 2 : 0;
}

/** The inputs that make up the output at `center`, which is a position in the input. They may lie outside it. */
function listTaps(center: number, { inputLength, scale }: ResizedAxis, call: OperatorCall): Tap[] {
  const mode = call.choice('mode', ['nearest', 'linear', 'cubic']);
  // In float32, a position that should be whole is not left just below it.
  if (mode === 'nearest')
    return [
      { position: roundings[call.choice('nearest_mode', Object.keys(roundings))](Math.fround(center)), weight: 1 },
    ];
  const stretch = call.number('antialias', 0) ? Math.max(1, 1 / scale) : 1;
  const reach = Math.ceil((mode === 'linear' ? 1 : 2) * stretch);
  const taps = range(2 * reach).map((i) => {
    const position = Math.floor(center) - reach + 1 + i;
    if (call.number('exclude_outside', 0) && (position < 0 || position >= inputLength)) return { position, weight: 0 };
    const distance = Math.abs(position - center) / stretch;
    const weight =
      mode === 'linear' ? linearWeight(distance) : cubicWeight(distance, call.number('cubic_coeff_a', -0.75));
    return { position, weight };
  });
  const sum = total(taps.map(({ weight }) => weight));
  return taps.map(({ position, weight }) => ({ position, weight: weight / sum }));
}

function resizeAxis(x: Tensor, resized: ResizedAxis, call: OperatorCall): Tensor {
  const { axis, inputLength, outputLength } = resized;
  if (!(outputLength >= 1 && outputLength <= MAX_LITERAL))
    throw new RangeError(`it would make an axis of length ${outputLength}`);
  const transform =
    coordinateTransforms[call.choice('coordinate_transformation_mode', Object.keys(coordinateTransforms))];
  const taps = range(outputLength).flatMap((position) => listTaps(transform(position, resized), resized, call));
  const positions = taps.map(({ position }) => Math.max(0, Math.min(position, inputLength - 1)));
  const tapsPerOutput = taps.length / outputLength;
  const outputShape = x.shape.with(axis, outputLength);

  const repeats = outputLength / inputLength;
  if (tapsPerOutput === 1 && Number.isInteger(repeats) && positions.every((at, i) => at === Math.floor(i / repeats))) {
    const withRepeats = (count: number) => x.shape.toSpliced(axis + 1, 0, count);
    return x.reshape(withRepeats(1)).broadcastTo(withRepeats(repeats)).reshape(outputShape);
  }
  const picked = gatherAlong(x, axis, makeConstant(x.trace, positions, [outputLength, tapsPerOutput], 'int32'));
  if (tapsPerOutput === 1) return picked.reshape(outputShape);
  const weightShape = [outputLength, tapsPerOutput, ...range(x.rank - axis - 1).map(() => 1)];
  const weights = taps.map(({ weight }) => weight);
  return picked.mul(makeConstant(x.trace, weights, weightShape, 'float32')).sum({ axis: axis + 1 });
}

function axesFromScales(x: Tensor, axes: readonly number[], scales: number[]): ResizedAxis[] {
  return axes.flatMap((axis, i) => {
    const scale = scales[i];
    if (scale === 1) return [];
    const inputLength = axisLength(x, axis);
    // Scales are float32, in which 10 x 0.7 is 7 only if the product is rounded too.
    return { axis, inputLength, outputLength: Math.floor(Math.fround(inputLength * scale)), scale };
  });
}

function axesFromSizes(x: Tensor, axes: readonly number[], sizes: Dim[], call: OperatorCall): ResizedAxis[] {
  const policy = call.choice('keep_aspect_ratio_policy', ['stretch', 'not_larger', 'not_smaller']);
  const stretched = axes.flatMap((axis, i) => {
    const isFixedBatch = typeof x.shape[axis] !== 'number' && sizes[i] === call.scope.batch;
    if (policy === 'stretch' && (isFixedBatch || sameDim(sizes[i], x.shape[axis]))) return [];
    const inputLength = axisLength(x, axis);
    const outputLength = requireFixedDim(sizes[i], 'A resized axis');
    return { axis, inputLength, outputLength, scale: outputLength / inputLength };
  });
  if (policy === 'stretch') return stretched;
  const scale = (policy === 'not_larger' ? Math.min : Math.max)(...stretched.map((each) => each.scale));
  return stretched.map((each) => ({ ...each, scale, outputLength: Math.round(scale * each.inputLength) }));
}

export const resizeOperators: Operators = {
  Resize: ([x, _regionOfInterest, scales, sizes], call) => {
    // Checked here too, since cropping changes even an axis that keeps its length.
    call.choice('coordinate_transformation_mode', Object.keys(coordinateTransforms));
    const axes = call.numbers('axes', range(x.rank)).map((axis) => x.axis(axis));
    const resizedAxes = sizes
      ? axesFromSizes(x, axes, requireConstantDims(sizes), call)
      : axesFromScales(x, axes, requireConstantNumbers(scales));
    return resizedAxes.reduceRight((y, resized) => resizeAxis(y, resized, call), x);
  },
};
