import type { SlidingWindow } from './ir.js';
import { type Dim, divideDims, formatShape, multiplyDims, requireFixedDim, type Shape, sameDim } from './shape.js';
import type { Tensor } from './tensor.js';

function windowOutputShape(image: Tensor, channels: Dim, { size, stride, padding }: SlidingWindow): Shape {
  const sides = image.shape
    .slice(2)
    .map((side) => Math.floor((requireFixedDim(side, 'An image side') + 2 * padding - size) / stride) + 1);
  if (image.dtype !== 'float32' || image.rank !== 4 || sides.some((side) => side < 1)) {
    throw new RangeError(`A ${size} x ${size} window does not fit ${image.dtype}${formatShape(image.shape)}`);
  }
  return [image.shape[0], channels, ...sides];
}

/** The side of square filters, whose first axis must divide into `groups`. */
function getFilterSize(filters: Tensor, groups: number): number | undefined {
  const [count, , size, width] = filters.shape;
  const divides = groups === 1 || (Number.isInteger(groups) && groups > 1 && divideDims(count, groups) !== undefined);
  return filters.rank === 4 && size === width && divides ? requireFixedDim(size, 'A filter') : undefined;
}

function mismatchError(image: Tensor, filters: Tensor, groups: number): RangeError {
  const inGroups = groups === 1 ? '' : ` in ${groups} groups`;
  return new RangeError(`Cannot convolve ${formatShape(image.shape)} with ${formatShape(filters.shape)}${inGroups}`);
}

/**
 * `image` is [batch, in, height, width] and `filters` is [out, in / groups, size, size]. With as many groups as input
 * channels, the convolution is depthwise. `fastMath` allows algorithms such as Winograd's, which round about ten times as much.
 */
export function conv2d(
  image: Tensor,
  filters: Tensor,
  { stride = 1, padding = 0, groups = 1, fastMath = false } = {},
): Tensor {
  const size = getFilterSize(filters, groups);
  if (size === undefined || !sameDim(multiplyDims([filters.shape[1], groups]), image.shape[1]))
    throw mismatchError(image, filters, groups);
  const window = { size, stride, padding };
  return image.trace.node({ kind: 'conv', window, ...(fastMath && { fastMath }) }, [image, filters], {
    dtype: 'float32',
    shape: windowOutputShape(image, filters.shape[0], window),
  });
}

/**
 * The adjoint of `conv2d`, which enlarges an image. `filters` is [in, out / groups, size, size], as in PyTorch. Several
 * sizes of image convolve to the same size, and `outputPadding`, from 0 to `stride` - 1, chooses among them.
 */
export function convTranspose2d(
  image: Tensor,
  filters: Tensor,
  { stride = 1, padding = 0, outputPadding = 0, groups = 1 } = {},
): Tensor {
  const size = getFilterSize(filters, groups);
  if (size === undefined || image.dtype !== 'float32' || image.rank !== 4 || !sameDim(filters.shape[0], image.shape[1]))
    throw mismatchError(image, filters, groups);
  if (outputPadding < 0 || outputPadding >= stride)
    throw new RangeError(`An output padding of ${outputPadding} does not fit a stride of ${stride}`);
  const sides = image.shape
    .slice(2)
    .map((side) => (requireFixedDim(side, 'An image side') - 1) * stride + size + outputPadding - 2 * padding);
  if (sides.some((side) => side < 1))
    throw new RangeError(`A padding of ${padding} leaves nothing of ${formatShape(image.shape)}`);

  const { trace } = image;
  const window = { size, stride, padding };
  const result = trace.node({ kind: 'convImageGradient', window }, [image, filters], {
    dtype: 'float32',
    shape: [image.shape[0], multiplyDims([filters.shape[1], groups]), ...sides],
  });
  trace.customGradients.set(result, (gradient, position) =>
    position === 0
      ? conv2d(gradient, filters, { stride, padding, groups })
      : trace.node({ kind: 'convFilterGradient', window }, [image, gradient], filters),
  );
  return result;
}

/** The number of groups of a convolution, from the shapes of its filters and of the image that they slide over. */
export const countGroups = (image: Shape, filters: Shape): number => divideDims(image[1], filters[1]) as number;

/** For each side of `image`, the pixels that the last window leaves out. They are a transposed convolution's output padding. */
export const countSkippedPixels = (image: Shape, { size, stride, padding }: SlidingWindow): number[] =>
  image.slice(2).map((side) => (requireFixedDim(side, 'An image side') + 2 * padding - size) % stride);

const makePool2d =
  (f: 'max' | 'mean') =>
  (image: Tensor, size: number, { stride = size, padding = 0 } = {}): Tensor => {
    if (padding * 2 > size) throw new RangeError('Padding may be half the window at most');
    const window = { size, stride, padding };
    return image.trace.node({ kind: 'pool', f, window }, [image], {
      dtype: 'float32',
      shape: windowOutputShape(image, image.shape[1], window),
    });
  };

export const maxPool2d = makePool2d('max');
export const avgPool2d = makePool2d('mean');
