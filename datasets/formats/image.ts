import { convertIndexedToRgb, decode as decodePng } from 'fast-png';
import jpeg from 'jpeg-js';
import { CoveyError, getErrorMessage, inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { type NamedBytes, startsWith } from '../data-file.js';

export const MAX_MEGAPIXELS = 100;

export interface DecodedImage {
  readonly height: number;
  readonly width: number;
  /** From 0 to 255, for red, green or blue. Transparency is ignored. */
  at(pixel: number, channel: number): number;
}

function decodePngImage({ name, bytes }: NamedBytes): DecodedImage {
  const header = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const width = header.getUint32(16);
  const height = header.getUint32(20);
  if (width * height > MAX_MEGAPIXELS * 1e6 || width * height === 0)
    throw inputError(`${name} claims to be ${width} x ${height}, and the limit is ${MAX_MEGAPIXELS} megapixels.`);
  const image = decodePng(bytes, { checkCrc: true });
  const { data, depth, channels, palette } = image;
  if (palette && channels === 1) {
    const colours = convertIndexedToRgb(image);
    const step = palette[0].length;
    return { width, height, at: (pixel, channel) => colours[pixel * step + channel] };
  }
  const scale = 255 / (2 ** depth - 1);
  if (depth >= 8)
    return { width, height, at: (pixel, channel) => data[pixel * channels + (channels < 3 ? 0 : channel)] * scale };
  // Greys of a few bits each are packed, and every line starts on a byte.
  const lineBits = 8 * Math.ceil((width * depth) / 8);
  const at = (pixel: number) => {
    const bit = Math.floor(pixel / width) * lineBits + (pixel % width) * depth;
    return ((data[bit >> 3] >> (8 - depth - (bit & 7))) & (2 ** depth - 1)) * scale;
  };
  return { width, height, at };
}

export function decodeImage(file: NamedBytes): DecodedImage {
  try {
    if (startsWith(file.bytes, '\x89PNG')) return decodePngImage(file);
    const limits = { maxResolutionInMP: MAX_MEGAPIXELS, maxMemoryUsageInMB: 2048, tolerantDecoding: false };
    const { width, height, data } = jpeg.decode(file.bytes, { useTArray: true, formatAsRGBA: false, ...limits });
    if (!(width * height > 0)) throw new RangeError('it has no pixels');
    return { width, height, at: (pixel, channel) => data[3 * pixel + channel] };
  } catch (error) {
    throw error instanceof CoveyError
      ? error
      : inputError(`${file.name} is not a whole PNG or JPEG image (${getErrorMessage(error)}).`);
  }
}

/**
 * For each of `to` output pixels, the weights of the input pixels that it averages: a triangle filter, which widens
 * when shrinking.
 */
function resamplingTaps(from: number, to: number): { first: number; weights: number[] }[] {
  const radius = Math.max(1, from / to);
  return range(to).map((index) => {
    const centre = ((index + 0.5) * from) / to;
    const first = Math.max(0, Math.round(centre - radius));
    const end = Math.min(from, Math.round(centre + radius));
    const unnormalized = range(end - first).map((i) => Math.max(0, 1 - Math.abs(first + i + 0.5 - centre) / radius));
    const sum = unnormalized.reduce((a, b) => a + b);
    return { first, weights: unnormalized.map((weight) => weight / sum) };
  });
}

/** As `[channels, height, width]`, resized as Pillow's bilinear filter does, and made grey by its formula. */
export function resizeImage(image: DecodedImage, [channels, height, width]: readonly number[]): Uint8Array {
  const grey = (pixel: number) => 0.299 * image.at(pixel, 0) + 0.587 * image.at(pixel, 1) + 0.114 * image.at(pixel, 2);
  const verticalTaps = resamplingTaps(image.height, height);
  const horizontalTaps = resamplingTaps(image.width, width);
  const pixels = new Uint8Array(channels * height * width);
  const resizedRows = new Float32Array(image.height * width);
  for (let channel = 0; channel < channels; channel++) {
    const at = channels === 1 ? grey : (pixel: number) => image.at(pixel, channel);
    for (let i = 0; i < resizedRows.length; i++) {
      const { first, weights } = horizontalTaps[i % width];
      const start = Math.floor(i / width) * image.width + first;
      resizedRows[i] = weights.reduce((sum, weight, j) => sum + weight * at(start + j), 0);
    }
    for (let i = 0; i < height * width; i++) {
      const { first, weights } = verticalTaps[Math.floor(i / width)];
      const value = weights.reduce(
        (sum, weight, j) => sum + weight * resizedRows[(first + j) * width + (i % width)],
        0,
      );
      pixels[channel * height * width + i] = Math.round(value);
    }
  }
  return pixels;
}
