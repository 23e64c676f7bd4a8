import type { Examples } from '../../datasets/encoding.js';
import type { Compute } from '../../kernels/engine.js';
import { avgPool2d } from '../../kernels/graph/convolution.js';
import { flatten } from '../../models/nn/layers.js';
import { mapExamples } from '../../models/training/map-batches.js';
import type { HostTensor } from '../../shared/tensor/tensor.js';

/** The decoder has a weight for each pixel and feature, and is solved on the host. */
const MAX_SIDE = 32;

const getPoolSize = ([, height, width]: readonly number[]) =>
  Math.min(Math.ceil(Math.max(height, width) / MAX_SIDE), height, width);

/** The height and width of the thumbnails of images that are [channels, height, width]. */
export const getThumbnailSize = (shape: readonly number[]) =>
  shape.slice(1).map((side) => Math.floor(side / getPoolSize(shape)));

/** [images, pixels]: the images in grey, and shrunk if they are large. */
export function makeThumbnails(compute: Compute, images: Examples): Promise<HostTensor> {
  const [, height, width] = images.shape;
  return mapExamples(compute, {}, images, (x) => {
    const grey = x.mean({ axis: 1 }).reshape([-1, 1, height, width]);
    return flatten(avgPool2d(grey, getPoolSize(images.shape)));
  });
}
