import { range } from '../../shared/math.js';
import { SettingError } from '../../shared/settings.js';
import { countElements } from '../../shared/tensor/tensor.js';
import type { ReadOptions } from '../read-options.js';
import { computeTaps, type Pixels, resampleAxis } from './resample.js';
import type { ResizeOptions } from './resize-options.js';

export interface PlanarImage {
  /** `[channels, height, width]`. */
  readonly shape: readonly number[];
  /** Bytes run from 0 to 255. Floats are as the model takes them. */
  readonly pixels: Pixels;
}

/** The shape that `data.resize` brings images to. Throws if the job's keys do not give one. */
export function getResizedShape({ image, resize }: Pick<ReadOptions, 'image' | 'resize'>): readonly number[] {
  if (!image)
    throw new SettingError(['data', 'resize'], 'it needs data.image, the shape to end with, such as [3, 224, 224].');
  const [, height, width] = image;
  const size = resize?.size ?? [height, width];
  const [resizedHeight, resizedWidth] = typeof size === 'number' ? [size, size] : size;
  if (resizedHeight >= height && resizedWidth >= width) return image;
  throw new SettingError(
    ['data', 'resize', 'size'],
    `it is smaller than the ${height} x ${width} that data.image then crops. Raise it, or lower data.image.`,
  );
}

/** Pillow's formula for grey, in its fixed point. A fourth channel is transparency, and is ignored. */
function toGrey({ shape: [, height, width], pixels }: PlanarImage): Pixels {
  const area = height * width;
  const rounding = pixels instanceof Uint8Array ? 0.5 : 0;
  return pixels
    .subarray(0, area)
    .map((red, i) => (19595 * red + 38470 * pixels[area + i] + 7471 * pixels[2 * area + i]) / 2 ** 16 + rounding);
}

/** The height and width after resizing. As in torchvision and transformers, the longer side is rounded down. */
function computeResizedSides(height: number, width: number, size: NonNullable<ResizeOptions['size']>) {
  if (typeof size !== 'number') return size;
  const shorter = Math.min(height, width);
  return [height, width].map((side) => Math.floor((size * side) / shorter));
}

/** torchvision halves the margin with Python's `round`, which rounds a half to even. */
const computeCropStart = (margin: number) => (margin % 4 === 3 ? Math.ceil(margin / 2) : Math.floor(margin / 2));

/** Resizes an image as Pillow does, and crops its centre to `shape`. A grey image keeps its one channel. */
export function resizeAndCrop(image: PlanarImage, shape: readonly number[], options: ResizeOptions): PlanarImage {
  const [ownChannels, ownHeight, ownWidth] = image.shape;
  const [wantedChannels, height, width] = shape;
  const channels = Math.min(ownChannels, wantedChannels);
  const source =
    channels === 1 && ownChannels > 1 ? toGrey(image) : image.pixels.subarray(0, channels * ownHeight * ownWidth);
  const [resizedHeight, resizedWidth] = computeResizedSides(ownHeight, ownWidth, options.size ?? [height, width]);
  const listTaps = (from: number, to: number, kept: number) =>
    range(kept).map((i) => computeTaps(computeCropStart(to - kept) + i, from, to, options.interpolation));
  const rows = resampleAxis(source, ownWidth, 1, listTaps(ownWidth, resizedWidth, width));
  const pixels = resampleAxis(rows, ownHeight, width, listTaps(ownHeight, resizedHeight, height));
  return { shape: [channels, height, width], pixels };
}

/** Writes an image as a model of `shape` takes it: bytes are scaled to 0..1, and grey is repeated for each channel. */
export function writeImage({ pixels }: PlanarImage, shape: readonly number[], target: Float32Array, offset: number) {
  const end = offset + pixels.length;
  target.set(pixels, offset);
  if (pixels instanceof Uint8Array) for (let i = offset; i < end; i++) target[i] /= 255;
  for (let start = end; start < offset + countElements(shape); start += pixels.length)
    target.copyWithin(start, offset, end);
}
