import type { SlidingWindow } from './ir.js';
import { type Dim, formatShape, requireFixedDim, type Shape, sameDim } from './shape.js';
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

/** `image` is [batch, in, height, width] and `filters` is [out, in, size, size]. */
export function conv2d(image: Tensor, filters: Tensor, { stride = 1, padding = 0 } = {}): Tensor {
  const [outChannels, inChannels, size, width] = filters.shape;
  if (filters.rank !== 4 || size !== width || !sameDim(inChannels, image.shape[1])) {
    throw new RangeError(`Cannot convolve ${formatShape(image.shape)} with ${formatShape(filters.shape)}`);
  }
  const window = { size: requireFixedDim(size, 'A filter'), stride, padding };
  return image.trace.node({ kind: 'conv', window }, [image, filters], {
    dtype: 'float32',
    shape: windowOutputShape(image, outChannels, window),
  });
}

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
