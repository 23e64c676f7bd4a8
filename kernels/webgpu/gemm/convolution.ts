// A convolution and its gradients as matrix products, one product in the stack for each group of channels.
import { countGroups } from '../../graph/convolution.js';
import type { OpOf, SlidingWindow } from '../../graph/ir.js';
import { type Dim, divideDims, multiplyDims, type Shape } from '../../graph/shape.js';
import { type ElementReader, ravel, u32, unravel } from '../wgsl.js';
import { flatOperand, type GemmProblem } from './problem.js';

/** The forward convolution's shapes. */
interface Convolution {
  readonly window: SlidingWindow;
  readonly image: Shape;
  readonly filters: Shape;
  readonly out: Shape;
  readonly groups: number;
  readonly filtersPerGroup: Dim;
  /** The weights in one filter. */
  readonly taps: Dim;
}

const dropChannelAxis = (shape: Shape) => shape.toSpliced(1, 1);
const countPositions = (shape: Shape) => multiplyDims(dropChannelAxis(shape));
const planeSize = (shape: Shape) => multiplyDims(shape.slice(2));
const exampleSize = (shape: Shape) => u32(multiplyDims(shape.slice(1)));

/** The flat index of a pixel, in channel 0. */
const positionOffset = (shape: Shape, position: string) =>
  `${position} / ${u32(planeSize(shape))} * ${exampleSize(shape)} + ${position} % ${u32(planeSize(shape))}`;

/** The offset of a channel of group `s`, where each group has `channels` of `size` elements. */
const channelOffset = (channels: Dim, channel: string, size: Dim) =>
  `(s * ${u32(channels)} + ${channel}) * ${u32(size)}`;

/** Zero outside the image. Both arms of a `select` are evaluated, so the index is made safe too. */
const readIf = (isInside: string, read: ElementReader, index: string) =>
  `select(0.0, ${read(`select(0u, ${index}, ${isInside})`)}, ${isInside})`;

/** The address of a window's pixel is that of its `corner` plus that of the `tap`. */
function describePatches({ window: { stride, padding }, image, filters, out }: Convolution, read: ElementReader) {
  const address = (offset: string, y: string, x: string) =>
    `vec3u(${offset} + ${y} * ${u32(image[3])} + ${x}, ${y}, ${x})`;
  // A coordinate left of the edge wraps round to a huge u32, so one comparison checks both sides.
  const isInside = `(at.y < ${u32(image[2])}) & (at.z < ${u32(image[3])})`;
  return {
    group: address(channelOffset(filters[1], '0u', planeSize(image)), '0u', '0u'),
    corner(position: string) {
      const [n, y, x] = unravel(position, dropChannelAxis(out));
      const unpadded = address(`${n} * ${exampleSize(image)}`, `${y} * ${stride}u`, `${x} * ${stride}u`);
      return `${unpadded} - ${address('0u', `${padding}u`, `${padding}u`)}`;
    },
    tap(index: string) {
      const [channel, dy, dx] = unravel(index, filters.slice(1));
      return address(`${channel} * ${u32(planeSize(image))}`, dy, dx);
    },
    value: padding ? readIf(isInside, read, 'at.x') : read('at.x'),
  };
}

function describeForward(convolution: Convolution, [image, filters]: readonly ElementReader[]): GemmProblem {
  const { out, groups, filtersPerGroup, taps } = convolution;
  const { group, corner, tap, value } = describePatches(convolution, image);
  const filterStart = channelOffset(filtersPerGroup, 'line', taps);
  return {
    stack: groups,
    rows: filtersPerGroup,
    columns: countPositions(out),
    inner: taps,
    a: flatOperand(filters, { start: filterStart, step: 'k', contiguous: 'inner', runLength: taps }),
    b: { start: `${group} + ${corner('line')}`, step: tap('k'), value, contiguous: 'line' },
    index: `${positionOffset(out, 'column')} + ${channelOffset(filtersPerGroup, 'row', planeSize(out))}`,
  };
}

function describeFilterGradient(convolution: Convolution, [gradient, image]: readonly ElementReader[]): GemmProblem {
  const { out, groups, filtersPerGroup, taps } = convolution;
  const { group, corner, tap, value } = describePatches(convolution, image);
  return {
    stack: groups,
    rows: filtersPerGroup,
    columns: taps,
    inner: countPositions(out),
    a: flatOperand(gradient, {
      start: channelOffset(filtersPerGroup, 'line', planeSize(out)),
      step: positionOffset(out, 'k'),
      contiguous: 'inner',
      runLength: planeSize(out),
    }),
    b: { start: `${group} + ${tap('line')}`, step: corner('k'), value, contiguous: 'inner' },
    index: `${channelOffset(filtersPerGroup, 'row', taps)} + column`,
  };
}

function describeImageGradient(convolution: Convolution, [gradient, weights]: readonly ElementReader[]): GemmProblem {
  const { window, image, filters, out, groups, filtersPerGroup, taps } = convolution;
  const { size, stride, padding } = window;
  const [n, y, x] = unravel('line', dropChannelAxis(image));
  const [filter, dy, dx] = unravel('k', [filtersPerGroup, size, size]);
  const [row, column] = ['at.y', 'at.z'].map((coordinate) => `${coordinate} / ${stride}u`);
  const isInside = `(at.y % ${stride}u + at.z % ${stride}u == 0u) & (${row} < ${u32(out[2])}) & (${column} < ${u32(out[3])})`;
  const firstPlane = `${n} * ${exampleSize(out)} + ${channelOffset(filtersPerGroup, '0u', planeSize(out))}`;
  return {
    stack: groups,
    rows: filters[1],
    columns: countPositions(image),
    inner: multiplyDims([filtersPerGroup, size, size]),
    a: flatOperand(weights, {
      start: `${channelOffset(filtersPerGroup, '0u', taps)} + line * ${size * size}u`,
      step: ravel([filter, '0u', dy, dx], filters),
      contiguous: 'inner',
      runLength: size * size,
    }),
    b: {
      start: `vec3u(${firstPlane}, ${y} + ${padding}u, ${x} + ${padding}u)`,
      step: `vec3u(${filter} * ${u32(planeSize(out))}, 0u - ${dy}, 0u - ${dx})`,
      value: readIf(isInside, gradient, `at.x + ${row} * ${u32(out[3])} + ${column}`),
      contiguous: 'line',
    },
    index: `${positionOffset(image, 'column')} + ${channelOffset(filters[1], 'row', planeSize(image))}`,
  };
}

export function describeConvolution(
  { kind, window }: OpOf<'conv' | 'convImageGradient' | 'convFilterGradient'>,
  shape: Shape,
  [first, second]: readonly Shape[],
  reads: readonly ElementReader[],
): GemmProblem {
  const { describe, ...shapes } = {
    conv: { describe: describeForward, image: first, filters: second, out: shape },
    convImageGradient: { describe: describeImageGradient, image: shape, filters: second, out: first },
    convFilterGradient: { describe: describeFilterGradient, image: second, filters: shape, out: first },
  }[kind];
  const groups = countGroups(shapes.image, shapes.filters);
  const filtersPerGroup = divideDims(shapes.filters[0], groups) as Dim;
  return describe({ ...shapes, window, groups, filtersPerGroup, taps: multiplyDims(shapes.filters.slice(1)) }, reads);
}
