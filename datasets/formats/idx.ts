import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { countElements } from '../../shared/tensor/tensor.js';
import { type NamedBytes, startsWith } from '../data-file.js';
import { decodeNumericArray, type NdArray } from './nd-array.js';

const DTYPE_CODES: Record<number, string> = { 8: 'u1', 9: 'i1', 11: 'i2', 12: 'i4', 13: 'f4', 14: 'f8' };

function parseHeader({ name, bytes }: NamedBytes) {
  const code = DTYPE_CODES[bytes[2]];
  const rank = bytes[3];
  const dataOffset = 4 + 4 * rank;
  if (!startsWith(bytes, '\0\0') || !code || !rank || bytes.length < dataOffset)
    throw inputError(`${name} is not an IDX file.`);
  const header = new DataView(bytes.buffer, bytes.byteOffset);
  const shape = range(rank).map((axis) => header.getUint32(4 + 4 * axis));
  return { dataOffset, shape, code };
}

/** The size in bytes of the IDX file that starts with `head`. */
export function measureIdx(head: NamedBytes): number {
  const { dataOffset, shape, code } = parseHeader(head);
  return dataOffset + countElements(shape) * Number(code.slice(1));
}

/** Parses an IDX file, which is MNIST's format. */
export function parseIdx({ name, bytes }: NamedBytes): NdArray {
  const { dataOffset, shape, code } = parseHeader({ name, bytes });
  return decodeNumericArray({ name, bytes: bytes.subarray(dataOffset) }, shape, code, false);
}
