import { inputError } from '../shared/errors.js';
import { range } from '../shared/records.js';
import { countOf } from '../shared/tensor.js';
import type { Rows } from './rows.js';

export interface NamedBytes {
  readonly name: string;
  readonly bytes: Uint8Array;
}

const UNSIGNED_BYTE = 0x08;

function parse({ name, bytes }: NamedBytes, rank: number): { shape: number[]; values: Uint8Array } {
  const start = 4 + 4 * rank;
  if (bytes.length < start || bytes[0] !== 0 || bytes[1] !== 0) throw inputError(`${name} is not an IDX file.`);
  if (bytes[2] !== UNSIGNED_BYTE)
    throw inputError(`${name} holds IDX type 0x${bytes[2].toString(16)}; only unsigned bytes (0x8) can be read.`);
  if (bytes[3] !== rank)
    throw inputError(`${name} has ${bytes[3]} dimensions, where ${rank === 1 ? 'labels have 1' : 'images have 3'}.`);
  const header = new DataView(bytes.buffer, bytes.byteOffset);
  const shape = range(rank).map((axis) => header.getUint32(4 + 4 * axis));
  if (countOf(shape) === 0) throw inputError(`${name} holds no data.`);
  if (countOf(shape) !== bytes.length - start) {
    throw inputError(
      `${name} is damaged: its header promises ${countOf(shape)} bytes of data, and it holds ${bytes.length - start}.`,
    );
  }
  return { shape, values: bytes.subarray(start) };
}

const shades = Float32Array.from(range(256), (byte) => byte / 255);

/** MNIST's format. Pixels are scaled to 0..1. */
export function readIdx(imageFile: NamedBytes, labelFile?: NamedBytes): Rows {
  const {
    shape: [count, ...sides],
    values: pixels,
  } = parse(imageFile, 3);
  const labels = labelFile ? Array.from(parse(labelFile, 1).values, String) : range(count).map(() => '');
  if (labels.length !== count)
    throw inputError(`${imageFile.name} has ${count} images, but ${labelFile?.name} has ${labels.length} labels.`);
  const width = countOf(sides);
  return {
    source: imageFile.name,
    kind: 'image',
    shape: [1, ...sides],
    labels,
    write(row, target, offset) {
      for (let i = 0, from = row * width; i < width; i++) target[offset + i] = shades[pixels[from + i]];
    },
  };
}
