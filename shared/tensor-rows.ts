import { arrayTypes, countOf, type DType, type HostTensor, zeros } from './tensor.js';

/** These rows of a tensor, in this order. */
export function takeRows({ dtype, shape, data }: HostTensor, rows: readonly number[]): HostTensor {
  const width = countOf(shape.slice(1));
  const taken = zeros({ dtype, shape: shape.with(0, rows.length) });
  for (const [i, row] of rows.entries()) taken.data.set(data.subarray(row * width, (row + 1) * width), i * width);
  return taken;
}

/** The rows of several tensors, one after another. */
export function joinRows(parts: readonly HostTensor[]): HostTensor {
  const [{ dtype, shape }] = parts;
  const data = new arrayTypes[dtype](parts.reduce((length, part) => length + part.data.length, 0));
  let offset = 0;
  for (const part of parts) {
    data.set(part.data, offset);
    offset += part.data.length;
  }
  return { dtype, shape: shape.with(0, data.length / countOf(shape.slice(1))), data };
}

/** Views of a tensor's rows. */
export function eachRow({ shape: [rows, ...rest], data }: HostTensor): HostTensor['data'][] {
  const width = countOf(rest);
  return Array.from({ length: rows }, (_, row) => data.subarray(row * width, (row + 1) * width));
}

function fromNested(dtype: DType, nested: readonly unknown[]): HostTensor {
  const shapeOf = (value: unknown): number[] => (Array.isArray(value) ? [value.length, ...shapeOf(value[0])] : []);
  const shape = shapeOf(nested);
  return { dtype, shape, data: arrayTypes[dtype].from(nested.flat(shape.length) as number[]) };
}

/** Numbers in lists within lists, as a tensor. There is at least one of each. */
export const float32Rows = (rows: readonly unknown[]) => fromNested('float32', rows);
export const int32Rows = (rows: readonly unknown[]) => fromNested('int32', rows);

export function dot(a: ArrayLike<number>, b: ArrayLike<number>): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}
