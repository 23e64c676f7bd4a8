import { inputError } from '../../shared/errors.js';
import { fromHalf } from '../../shared/half.js';
import { countOf } from '../../shared/tensor.js';
import type { NamedBytes } from '../file.js';

/** An array from a binary file, in row-major order. */
export interface NdArray {
  readonly name: string;
  readonly shape: readonly number[];
  readonly values: ArrayLike<number> | readonly string[];
}

type Read = (view: DataView, offset: number, littleEndian: boolean) => number;

/** By NumPy's codes, whose digit is the size in bytes. */
const ELEMENTS: Record<string, Read> = {
  b1: (view, at) => view.getUint8(at),
  u1: (view, at) => view.getUint8(at),
  i1: (view, at) => view.getInt8(at),
  u2: (view, at, little) => view.getUint16(at, little),
  i2: (view, at, little) => view.getInt16(at, little),
  u4: (view, at, little) => view.getUint32(at, little),
  i4: (view, at, little) => view.getInt32(at, little),
  u8: (view, at, little) => Number(view.getBigUint64(at, little)),
  i8: (view, at, little) => Number(view.getBigInt64(at, little)),
  f2: (view, at, little) => fromHalf(view.getUint16(at, little)),
  f4: (view, at, little) => view.getFloat32(at, little),
  f8: (view, at, little) => view.getFloat64(at, little),
};

export const isElement = (code: string) => Object.hasOwn(ELEMENTS, code);

/** Throws unless `bytes` are just what the header promised. Nothing is allocated before this. */
export function checkLength({ name, bytes }: NamedBytes, shape: readonly number[], elementBytes: number): void {
  const promised = countOf(shape) * elementBytes;
  if (promised === 0) throw inputError(`${name} holds no data.`);
  if (promised !== bytes.length)
    throw inputError(
      `${name} is damaged: its header promises ${promised} bytes of data, and it holds ${bytes.length}.`,
    );
}

/** Unsigned bytes stay as they are, which marks them as pixels. */
export function numbersIn(data: NamedBytes, shape: readonly number[], code: string, littleEndian: boolean): NdArray {
  const { name, bytes } = data;
  const size = Number(code.slice(1));
  const read = ELEMENTS[code];
  checkLength(data, shape, size);
  if (code === 'u1') return { name, shape, values: bytes };
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  // Labels keep every digit.
  const values = new (shape.length === 1 ? Float64Array : Float32Array)(countOf(shape));
  for (let i = 0; i < values.length; i++) values[i] = read(view, i * size, littleEndian);
  return { name, shape, values };
}
