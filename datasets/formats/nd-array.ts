import { inputError } from '../../shared/errors.js';
import { fromFloat16 } from '../../shared/tensor/float16.js';
import { countElements } from '../../shared/tensor/tensor.js';
import type { NamedBytes } from '../data-file.js';

/** An array from a binary file, in row-major order. */
export interface NdArray {
  readonly name: string;
  readonly shape: readonly number[];
  readonly values: ArrayLike<number> | readonly string[];
}

type ElementReader = (view: DataView, offset: number, littleEndian: boolean) => number;

/** By NumPy's codes, whose digit is the size in bytes. */
const ELEMENT_READERS: Record<string, ElementReader> = {
  b1: (view, offset) => view.getUint8(offset),
  u1: (view, offset) => view.getUint8(offset),
  i1: (view, offset) => view.getInt8(offset),
  u2: (view, offset, littleEndian) => view.getUint16(offset, littleEndian),
  i2: (view, offset, littleEndian) => view.getInt16(offset, littleEndian),
  u4: (view, offset, littleEndian) => view.getUint32(offset, littleEndian),
  i4: (view, offset, littleEndian) => view.getInt32(offset, littleEndian),
  u8: (view, offset, littleEndian) => Number(view.getBigUint64(offset, littleEndian)),
  i8: (view, offset, littleEndian) => Number(view.getBigInt64(offset, littleEndian)),
  f2: (view, offset, littleEndian) => fromFloat16(view.getUint16(offset, littleEndian)),
  f4: (view, offset, littleEndian) => view.getFloat32(offset, littleEndian),
  f8: (view, offset, littleEndian) => view.getFloat64(offset, littleEndian),
};

export const isNumericDtype = (code: string) => Object.hasOwn(ELEMENT_READERS, code);

/** Throws unless `bytes` are just what the header promised. Nothing is allocated before this. */
export function checkLength({ name, bytes }: NamedBytes, shape: readonly number[], elementBytes: number): void {
  const expectedBytes = countElements(shape) * elementBytes;
  if (expectedBytes === 0) throw inputError(`${name} holds no data.`);
  if (expectedBytes !== bytes.length)
    throw inputError(
      `${name} is damaged: its header promises ${expectedBytes} bytes of data, and it holds ${bytes.length}.`,
    );
}

/** Unsigned bytes stay as they are, which marks them as pixels. */
export function decodeNumericArray(
  data: NamedBytes,
  shape: readonly number[],
  code: string,
  littleEndian: boolean,
): NdArray {
  const { name, bytes } = data;
  const elementBytes = Number(code.slice(1));
  const read = ELEMENT_READERS[code];
  checkLength(data, shape, elementBytes);
  if (code === 'u1') return { name, shape, values: bytes };
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  // Labels keep every digit.
  const values = new (shape.length === 1 ? Float64Array : Float32Array)(countElements(shape));
  for (let i = 0; i < values.length; i++) values[i] = read(view, i * elementBytes, littleEndian);
  return { name, shape, values };
}
