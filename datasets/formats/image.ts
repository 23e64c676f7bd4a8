import { convertIndexedToRgb, decode } from 'fast-png';
import jpeg from 'jpeg-js';
import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import type { NamedBytes } from '../data-file.js';
import { computeTaps } from '../images/resample.js';
import { readJpegHeader } from './jpeg-header.js';

export const MAX_MEGAPIXELS = 100;

export interface DecodedImage {
  readonly height: number;
  readonly width: number;
  /** Bytes run from 0 to 255. Wider samples are as the file has them. */
  readonly samples: 'bytes' | 'integers' | 'floats';
  /** The sample for red, green or blue. Transparency is ignored. */
  at(pixel: number, channel: number): number;
}

export function checkImageSize(name: string, width: number, height: number): void {
  if (width * height > MAX_MEGAPIXELS * 1e6 || width * height === 0)
    throw inputError(`${name} claims to be ${width} x ${height}, and the limit is ${MAX_MEGAPIXELS} megapixels.`);
}

/** Reads interleaved samples: grey or RGB, each with or without alpha. */
export const createSampleReader = (data: ArrayLike<number>, channels: number): DecodedImage['at'] =>
  channels < 3 ? (pixel) => data[pixel * channels] : (pixel, channel) => data[pixel * channels + channel];

export function decodePng({ name, bytes }: NamedBytes): DecodedImage {
  const header = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const width = header.getUint32(16);
  const height = header.getUint32(20);
  checkImageSize(name, width, height);
  const image = decode(bytes, { checkCrc: true });
  const { data, depth, channels, palette } = image;
  const layout = { width, height, samples: depth > 8 ? 'integers' : 'bytes' } as const;
  if (palette && channels === 1)
    return { ...layout, at: createSampleReader(convertIndexedToRgb(image), palette[0].length) };
  if (depth >= 8) return { ...layout, at: createSampleReader(data, channels) };
  // Greys of a few bits each are packed, and every line starts on a byte.
  const scale = 255 / (2 ** depth - 1);
  const lineBits = 8 * Math.ceil((width * depth) / 8);
  const at = (pixel: number) => {
    const bit = Math.floor(pixel / width) * lineBits + (pixel % width) * depth;
    return ((data[bit >> 3] >> (8 - depth - (bit & 7))) & (2 ** depth - 1)) * scale;
  };
  return { ...layout, at };
}

export function decodeJpeg({ bytes }: NamedBytes): DecodedImage {
  const { width, height, data } = jpeg.decode(bytes, {
    useTArray: true,
    formatAsRGBA: false,
    maxResolutionInMP: MAX_MEGAPIXELS,
    maxMemoryUsageInMB: 2048,
    tolerantDecoding: false,
    ...(readJpegHeader(bytes).isRgb && { colorTransform: false }),
  });
  if (!(width * height > 0)) throw new RangeError('it has no pixels');
  return { width, height, samples: 'bytes', at: createSampleReader(data, 3) };
}

/** Turns an image upright, by the value of its EXIF orientation tag. From 5 to 8, its rows are stored as columns. */
export function applyOrientation(image: DecodedImage, orientation = 1): DecodedImage {
  if (!(orientation >= 2 && orientation <= 8)) return image;
  const isTransposed = orientation >= 5;
  const reversesColumns = [2, 3, 7, 8].includes(orientation);
  const reversesRows = [3, 4, 6, 7].includes(orientation);
  const [width, height] = isTransposed ? [image.height, image.width] : [image.width, image.height];
  const at = (pixel: number, channel: number) => {
    const column = isTransposed ? Math.floor(pixel / width) : pixel % width;
    const row = isTransposed ? pixel % width : Math.floor(pixel / width);
    const storedColumn = reversesColumns ? image.width - 1 - column : column;
    const storedRow = reversesRows ? image.height - 1 - row : row;
    return image.at(storedRow * image.width + storedColumn, channel);
  };
  return { ...image, width, height, at };
}

export function isGrey({ height, width, at }: DecodedImage): boolean {
  for (let pixel = 0; pixel < height * width; pixel++)
    if (!Object.is(at(pixel, 0), at(pixel, 1)) || !Object.is(at(pixel, 1), at(pixel, 2))) return false;
  return true;
}

/**
 * As `[channels, height, width]`, resized as Pillow's bilinear filter does, and made grey by its formula. Bytes stay
 * bytes, and wider samples are not rounded. Unlike `resizeAndCrop` it rounds only once, so a byte may differ from
 * Pillow's by 1. Jobs without `data.resize` keep those bits.
 */
export function resizeImage(
  image: DecodedImage,
  [channels, height, width]: readonly number[],
): Uint8Array | Float32Array {
  const grey = (pixel: number) => 0.299 * image.at(pixel, 0) + 0.587 * image.at(pixel, 1) + 0.114 * image.at(pixel, 2);
  const verticalTaps = range(height).map((row) => computeTaps(row, image.height, height, 'bilinear'));
  const horizontalTaps = range(width).map((column) => computeTaps(column, image.width, width, 'bilinear'));
  const isBytes = image.samples === 'bytes';
  const pixels = new (isBytes ? Uint8Array : Float32Array)(channels * height * width);
  const resizedRows = new Float32Array(image.height * width);
  for (let channel = 0; channel < channels; channel++) {
    const at = channels === 1 ? grey : (pixel: number) => image.at(pixel, channel);
    for (let i = 0; i < resizedRows.length; i++) {
      const { first, weights } = horizontalTaps[i % width];
      const start = Math.floor(i / width) * image.width + first;
      let sum = 0;
      for (let j = 0; j < weights.length; j++) sum += weights[j] * at(start + j);
      resizedRows[i] = sum;
    }
    for (let i = 0; i < height * width; i++) {
      const { first, weights } = verticalTaps[Math.floor(i / width)];
      let sum = 0;
      for (let j = 0; j < weights.length; j++) sum += weights[j] * resizedRows[(first + j) * width + (i % width)];
      pixels[channel * height * width + i] = isBytes ? Math.round(sum) : sum;
    }
  }
  return pixels;
}

/** An image's samples as `[channels, height, width]`, of which the first channel is all of a grey one. */
export function toPlanarPixels(
  { height, width, samples, at }: DecodedImage,
  channels: number,
): Uint8Array | Float32Array {
  const area = height * width;
  // Inks give fractions of a byte.
  const rounding = samples === 'bytes' ? 0.5 : 0;
  const pixels = new (samples === 'bytes' ? Uint8Array : Float32Array)(channels * area);
  for (let channel = 0; channel < channels; channel++)
    for (let pixel = 0; pixel < area; pixel++) pixels[channel * area + pixel] = at(pixel, channel) + rounding;
  return pixels;
}
