import { convertIndexedToRgb, decode, encode } from 'fast-png';
import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import type { NamedBytes } from '../data-file.js';
import { type DecodedImage, isGrey } from '../formats/image.js';
import { detectImageFormat } from '../formats/image-signature.js';
import { nameMaskValue } from '../masks.js';
import { decodeImage } from './decode-image.js';
import { listPngChunks } from './png-size.js';

// A mask's pixel is a value: a grey, an index into a palette, or a colour. Values are classes, and are never blended.

/** Colours are negative, to keep them apart from greys and indices of up to 16 bits. */
const packColour = (red: number, green: number, blue: number) => -((red << 16) | (green << 8) | blue);

export interface DecodedMask {
  readonly height: number;
  readonly width: number;
  /** Line by line. */
  readonly values: Float32Array;
  /** The colour of each value, if the values are indices. */
  readonly palette?: readonly string[];
}

/** Nothing, unless the file has a palette. One of distinct greys is only how a tool has packed a grey image. */
function decodeIndices({ bytes }: NamedBytes): DecodedMask | undefined {
  if (detectImageFormat(bytes) !== 'png' || listPngChunks(bytes, 'PLTE').length === 0) return undefined;
  const image = decode(bytes);
  const { height, width, channels, palette } = image;
  if (!palette || channels !== 1) return undefined;
  const triples = convertIndexedToRgb({ ...image, palette: range(256).map((index) => [index, index, index]) });
  const values = Float32Array.from(range(height * width), (pixel) => triples[3 * pixel]);
  const colours = palette.map(([red, green, blue]) => nameMaskValue(packColour(red, green, blue)));
  const used = [...new Set(values)];
  const isPackedGrey =
    palette.every(([red, green, blue]) => red === green && green === blue) &&
    new Set(used.map((index) => colours[index])).size === used.length;
  return isPackedGrey ? undefined : { height, width, values, palette: colours };
}

function readValue({ at }: DecodedImage, pixel: number): number {
  const red = at(pixel, 0);
  const green = at(pixel, 1);
  const blue = at(pixel, 2);
  return red === green && green === blue ? red : packColour(red, green, blue);
}

/** With a `threshold`, a pixel is 1 if any of its channels reaches that, and otherwise 0. */
export async function decodeMask(file: NamedBytes, threshold?: number): Promise<DecodedMask> {
  const image = await decodeImage(file);
  const { height, width, at } = image;
  const mapPixels = (read: (pixel: number) => number) =>
    new Float32Array(height * width).map((_, pixel) => read(pixel));
  if (threshold !== undefined) {
    const isForeground = (pixel: number) => Math.max(at(pixel, 0), at(pixel, 1), at(pixel, 2)) >= threshold;
    return { height, width, values: mapPixels((pixel) => Number(isForeground(pixel))) };
  }
  if (detectImageFormat(file.bytes) === 'jpeg')
    throw inputError(
      `${file.name} is a JPEG, which blurs a mask's values. If it is black and white, set data.masks.threshold to 128.`,
    );
  const mask = decodeIndices(file) ?? { height, width, values: mapPixels((pixel) => readValue(image, pixel)) };
  const isClassValue = (value: number) => Number.isInteger(value) && value >= 0;
  if (image.samples !== 'bytes' && !(isGrey(image) && mask.values.every(isClassValue)))
    throw inputError(`${file.name} is no mask: its pixels are neither whole numbers from 0 on nor colours of 8 bits.`);
  return mask;
}

/** A PNG that `decodeMask` reads back as these classes. Two classes 0 and 1 are black and white, so that they show. */
export function encodeMask(indices: Uint8Array, classes: readonly string[], height: number, width: number): Uint8Array {
  if (classes.some((name) => name.startsWith('#'))) {
    const toColour = (name: string) =>
      name.startsWith('#') ? [...Buffer.from(name.slice(1), 'hex')] : range(3).map(() => Number(name));
    const colours = classes.map(toColour);
    const data = new Uint8Array(3 * indices.length).map((_, i) => colours[indices[Math.floor(i / 3)]][i % 3]);
    return encode({ width, height, data, channels: 3 });
  }
  const values = String(classes) === '0,1' ? [0, 255] : classes.map(Number);
  const depth = Math.max(...values) > 255 ? 16 : 8;
  const data = new (depth === 16 ? Uint16Array : Uint8Array)(indices.length);
  for (const [pixel, index] of indices.entries()) data[pixel] = values[index];
  return encode({ width, height, data, depth, channels: 1 });
}
