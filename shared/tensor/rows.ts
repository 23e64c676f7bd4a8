import { arrayTypes, countElements, type DType, type HostTensor, zeros } from './tensor.js';

/** These rows of a tensor, in this order. */
export function takeRows({ dtype, shape, data }: HostTensor, rows: readonly number[]): HostTensor {
  const width = countElements(shape.slice(1));
  const result = zeros({ dtype, shape: shape.with(0, rows.length) });
  for (const [i, row] of rows.entries()) result.data.set(data.subarray(row * width, (row + 1) * width), i * width);
  return result;
}

/** The rows of several tensors, one after another. */
export function concatRows(parts: readonly HostTensor[]): HostTensor {
  const [{ dtype, shape }] = parts;
  const data = new arrayTypes[dtype](parts.reduce((length, part) => length + part.data.length, 0));
  let offset = 0;
  for (const part of parts) {
    data.set(part.data, offset);
    offset += part.data.length;
  }
  return { dtype, shape: shape.with(0, data.length / countElements(shape.slice(1))), data };
}

export function transposeMatrix({ dtype, shape: [rows, columns], data }: HostTensor): HostTensor {
  const result = zeros({ dtype, shape: [columns, rows] });
  for (let row = 0; row < rows; row++)
    for (let column = 0; column < columns; column++) result.data[column * rows + row] = data[row * columns + column];
  return result;
}

/** Views of a tensor's rows. */
export function rowViews({ shape: [rows, ...rest], data }: HostTensor): HostTensor['data'][] {
  const width = countElements(rest);
  return Array.from({ length: rows }, (_, row) => data.subarray(row * width, (row + 1) * width));
}

function fromNested(dtype: DType, nested: readonly unknown[]): HostTensor {
  const inferShape = (value: unknown): number[] =>
    Array.isArray(value) ? [value.length, ...inferShape(value[0])] : [];
  const shape = inferShape(nested);
  return { dtype, shape, data: arrayTypes[dtype].from(nested.flat(shape.length) as number[]) };
}

/** A tensor from nested arrays of numbers, none of which may be empty. */
export const float32Rows = (rows: readonly unknown[]) => fromNested('float32', rows);
export const int32Rows = (rows: readonly unknown[]) => fromNested('int32', rows);

export function dot(a: ArrayLike<number>, b: ArrayLike<number>): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}
