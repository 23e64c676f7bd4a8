import { arrayTypes, countOf, type HostTensor, zeros } from './tensor.js';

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
