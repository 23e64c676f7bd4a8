import { clamp, oneHot } from '../../kernels/graph/functions.js';
import { requireFixedDim } from '../../kernels/graph/shape.js';
import type { Tensor, Trace } from '../../kernels/graph/tensor.js';

/** As in `torch.nn.functional.interpolate`, with `align_corners` off. With `antialias`, that is also how Pillow resizes. */
export interface ResizeOptions {
  readonly interpolation: 'bilinear' | 'bicubic';
  readonly antialias: boolean;
}

/** How far a cubic kernel reaches past an edge. */
const CUBIC_RADIUS = 2;

/** Keys's cubic convolution kernel, with the coefficient `a`. */
function cubicKernel(distance: Tensor, a: number): Tensor {
  const near = distance
    .mul(a + 2)
    .sub(a + 3)
    .mul(distance.square())
    .add(1);
  const far = distance.sub(1).mul(distance.minimum(2).sub(2).square()).mul(a);
  return far.where(distance.greater(1), near);
}

/** The weight of each input in each output, [outputs, inputs]. It is computed in the graph, which so stays small. */
function buildResizeMatrix(trace: Trace, inputs: number, outputs: number, options: ResizeOptions): Tensor {
  const { interpolation, antialias } = options;
  const scale = inputs / outputs;
  // Antialiasing leaves out what lies past an edge. Without it, the edge is repeated.
  const margin = antialias ? 0 : CUBIC_RADIUS;
  const positions = trace
    .iota(inputs + 2 * margin)
    .sub(margin)
    .cast('float32');
  const centers = trace.iota(outputs).cast('float32').add(0.5).mul(scale).sub(0.5).reshape([outputs, 1]);
  const distance = positions
    .sub(centers)
    .abs()
    .div(antialias ? Math.max(1, scale) : 1);
  const weights =
    interpolation === 'bilinear' ? distance.neg().add(1).relu() : cubicKernel(distance, antialias ? -0.5 : -0.75);
  if (antialias) return weights.div(weights.sum({ axis: 1, keepDims: true }));
  return weights.matmul(oneHot(clamp(positions, 0, inputs - 1).cast('int32'), inputs));
}

/** Resizes the last two axes to `size` x `size`. */
export function resizeImages(images: Tensor, size: number, options: ResizeOptions): Tensor {
  const resizeRowsAndTranspose = (x: Tensor) => {
    const length = requireFixedDim(x.shape[x.rank - 1], 'An image side');
    return x.matmul(buildResizeMatrix(x.trace, length, size, options), { transposeB: true }).transpose();
  };
  if (images.shape.slice(-2).every((side) => side === size)) return images;
  return resizeRowsAndTranspose(resizeRowsAndTranspose(images));
}
