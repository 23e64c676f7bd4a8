import type { SeededRandom } from '../../shared/random/seeded.js';
import type { HostTensor } from '../../shared/tensor/tensor.js';
import { IGNORED_PIXEL } from '../masks.js';
import type { AugmentOptions } from './augment-options.js';
import {
  adjustBrightness,
  adjustContrast,
  type CropBox,
  cropPadded,
  cropResized,
  flipHorizontally,
  flipVertically,
  type ImagePlanes,
  rotate,
} from './transforms.js';

type Transform = (planes: ImagePlanes) => Float32Array;
type Sides = Pick<ImagePlanes, 'height' | 'width'>;

const drawBetween = (low: number, high: number, random: SeededRandom) => low + (high - low) * random.uniform();

const CROP_ATTEMPTS = 10;

/** As torchvision's `RandomResizedCrop.get_params`: if no drawn box fits, it takes the largest central one of a fit ratio. */
function drawBox(
  image: Sides,
  { scale, ratio: [minRatio, maxRatio] }: NonNullable<AugmentOptions['randomResizedCrop']>,
  random: SeededRandom,
): CropBox {
  for (let attempt = 0; attempt < CROP_ATTEMPTS; attempt++) {
    const area = image.height * image.width * drawBetween(...scale, random);
    const ratio = Math.exp(drawBetween(Math.log(minRatio), Math.log(maxRatio), random));
    const width = Math.round(Math.sqrt(area * ratio));
    const height = Math.round(Math.sqrt(area / ratio));
    if (width === 0 || height === 0 || width > image.width || height > image.height) continue;
    return { top: random.below(image.height - height + 1), left: random.below(image.width - width + 1), height, width };
  }
  const height = Math.min(image.height, Math.round(image.width / minRatio) || 1);
  const width = Math.min(image.width, Math.round(image.height * maxRatio) || 1);
  return { top: (image.height - height) >> 1, left: (image.width - width) >> 1, height, width };
}

/** The transforms that move pixels, which an image's mask gets too. */
function drawGeometry(image: Sides, options: AugmentOptions, random: SeededRandom): Transform[] {
  const { randomResizedCrop, randomCrop, horizontalFlip, verticalFlip, rotation } = options;
  const transforms: Transform[] = [];
  if (randomResizedCrop) {
    const box = drawBox(image, randomResizedCrop, random);
    transforms.push((planes) => cropResized(planes, box));
  }
  if (randomCrop) {
    const top = random.below(2 * randomCrop.padding + 1) - randomCrop.padding;
    const left = random.below(2 * randomCrop.padding + 1) - randomCrop.padding;
    transforms.push((planes) => cropPadded(planes, top, left));
  }
  if (horizontalFlip && random.uniform() < horizontalFlip) transforms.push(flipHorizontally);
  if (verticalFlip && random.uniform() < verticalFlip) transforms.push(flipVertically);
  if (rotation) {
    const degrees = drawBetween(-rotation, rotation, random);
    transforms.push((planes) => rotate(planes, degrees));
  }
  return transforms;
}

function drawColourJitter({ brightness, contrast }: AugmentOptions, random: SeededRandom): Transform[] {
  const drawAdjustment = (adjust: typeof adjustBrightness, spread = 0): Transform[] => {
    if (spread === 0) return [];
    const factor = drawBetween(1 - spread, 1 + spread, random);
    return [(planes) => adjust(planes, factor)];
  };
  return [...drawAdjustment(adjustBrightness, brightness), ...drawAdjustment(adjustContrast, contrast)];
}

/** Transforms one row of a batch of images or masks, in place. */
function transformRow(
  batch: HostTensor,
  row: number,
  style: Omit<ImagePlanes, 'pixels'>,
  transforms: readonly Transform[],
) {
  const size = batch.data.length / batch.shape[0];
  let pixels: Float32Array = new Float32Array(batch.data.subarray(row * size, (row + 1) * size));
  for (const transform of transforms) pixels = transform({ ...style, pixels });
  batch.data.set(pixels, row * size);
}

/**
 * Returns a function that augments each image of `x`, `[batch, channels, height, width]`, in place. Labels of the shape
 * `[batch, height, width]` are masks, and move with their images. The draws do not depend on how rows are batched.
 */
export function createAugmenter(options: AugmentOptions, random: SeededRandom) {
  return ({ x, y }: { x: HostTensor; y: HostTensor }): void => {
    const [count, , height, width] = x.shape;
    const imageStyle = { height, width, fill: 0, interpolation: 'bilinear' } as const;
    const maskStyle = { height, width, fill: IGNORED_PIXEL, interpolation: 'nearest' } as const;
    for (let row = 0; row < count; row++) {
      const geometry = drawGeometry({ height, width }, options, random);
      transformRow(x, row, imageStyle, [...geometry, ...drawColourJitter(options, random)]);
      if (y.shape.length === 3) transformRow(y, row, maskStyle, geometry);
    }
  };
}
