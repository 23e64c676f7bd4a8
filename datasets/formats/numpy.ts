import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { countElements } from '../../shared/tensor/tensor.js';
import { type NamedBytes, startsWith } from '../data-file.js';
import { checkLength, decodeNumericArray, isNumericDtype, type NdArray } from './nd-array.js';

/** Strings of a fixed length, in UTF-32 or in bytes, padded with zeros. */
function decodeStringArray(data: NamedBytes, shape: number[], code: string, littleEndian: boolean): NdArray {
  const { name, bytes } = data;
  const length = Number(code.slice(1));
  const bytesPerChar = code[0] === 'U' ? 4 : 1;
  checkLength(data, shape, length * bytesPerChar);
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const charAt = (i: number) => String.fromCodePoint(Math.min(view.getUint32(4 * i, littleEndian), 0x10ffff));
  const stringAt = (start: number) =>
    bytesPerChar === 1
      ? new TextDecoder().decode(bytes.subarray(start, start + length))
      : range(length).reduce((text, i) => text + charAt(start + i), '');
  return { name, shape, values: range(countElements(shape)).map((i) => stringAt(i * length).replaceAll('\0', '')) };
}

/** Reorders an array that was stored in Fortran order, as those from pandas are. */
function toRowMajor({ name, shape, values }: NdArray): NdArray {
  const strides = shape.map((_, axis) => countElements(shape.slice(0, axis)));
  const columnMajorIndex = (index: number) => {
    let rest = index;
    let offset = 0;
    for (let axis = shape.length - 1; axis >= 0; axis--) {
      offset += (rest % shape[axis]) * strides[axis];
      rest = Math.floor(rest / shape[axis]);
    }
    return offset;
  };
  const stored = values as number[];
  return { name, shape, values: stored.map((_, index) => stored[columnMajorIndex(index)]) };
}

/** NumPy itself refuses a header of over 10,000 bytes. */
export const MAX_HEADER_BYTES = 2 ** 16;

function parseHeader({ name, bytes }: NamedBytes) {
  const makeError = (problem: string) => inputError(`${name} ${problem}.`);
  if (!startsWith(bytes, '\x93NUMPY') || bytes.length < 12) throw makeError('is not a NumPy file');
  const view = new DataView(bytes.buffer, bytes.byteOffset);
  const dataOffset = bytes[6] === 1 ? 10 + view.getUint16(8, true) : 12 + view.getUint32(8, true);
  const header = new TextDecoder().decode(bytes.subarray(0, Math.min(dataOffset, MAX_HEADER_BYTES)));
  if (/'descr': *(\[|'\|O')/.test(header))
    throw makeError('holds Python objects or records. Save it as a plain array, with astype(float) or astype(str)');
  const [, byteOrder, code] = /'descr': *'([<>|])(\w+)/.exec(header) ?? [];
  const [, shapeText] = /'shape': *\(([\dL, ]*)\)/.exec(header) ?? [];
  if (!code || shapeText === undefined || dataOffset > bytes.length)
    throw makeError('is damaged: its header cannot be read');
  if (!isNumericDtype(code) && !/^[US]\d+$/.test(code))
    throw makeError(`holds values of type ${code}, which are not numbers or text`);
  const shape = (shapeText.match(/\d+/g) ?? []).map(Number);
  const isFortran = /'fortran_order': *True/.test(header);
  return { dataOffset, shape, code, littleEndian: byteOrder !== '>', isFortran };
}

/** The size in bytes of the `.npy` file that starts with `head`. */
export function measureNpy(head: NamedBytes): number {
  const { dataOffset, shape, code } = parseHeader(head);
  return dataOffset + countElements(shape) * Number(code.slice(1)) * (code[0] === 'U' ? 4 : 1);
}

/** An `.npy` file. */
export function parseNpy({ name, bytes }: NamedBytes): NdArray {
  const { dataOffset, shape, code, littleEndian, isFortran } = parseHeader({ name, bytes });
  const read = isNumericDtype(code) ? decodeNumericArray : decodeStringArray;
  const array = read({ name, bytes: bytes.subarray(dataOffset) }, shape, code, littleEndian);
  return isFortran ? toRowMajor(array) : array;
}
