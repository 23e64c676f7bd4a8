import { type Dim, product, type Shape } from '../graph/shape.js';
import { type KernelBody, perElement, type Read, u32, unravel } from './wgsl.js';

// Atomics would add in no fixed order. So the terms of each row are first linked into a list, which ends at `count`.

function search(results: Dim, count: Dim, indices: Read, wanted: string, from: string): KernelBody {
  // Backwards and with no early exit, so that all threads read the same index at each turn.
  return perElement(
    results,
    `
  let wanted = ${wanted};
  var found = ${u32(count)};
  for (var j = ${u32(count)}; j > 0u; j--) {
    found = select(found, j - 1u, (${indices('j - 1u')} == wanted) & (j > ${from}));
  }
  put(i, i32(found));`,
  );
}

/** For each row, its first term. */
export const firstTerms = (rows: Dim, count: Dim, indices: Read): KernelBody =>
  search(rows, count, indices, 'i32(i)', '0u');

/** For each term, the next one of the same row. */
export const nextTerms = (count: Dim, indices: Read): KernelBody =>
  search(count, count, indices, indices('i'), 'i + 1u');

export function scatterAdd(shape: Shape, count: Dim, [values, first, next]: readonly Read[]): KernelBody {
  const [row, column] = unravel('i', shape);
  return perElement(
    product(shape),
    `
  var sum = 0.0;
  for (var j = u32(${first(row)}); j < ${u32(count)}; j = u32(${next('j')})) {
    sum += ${values(`j * ${u32(shape[1])} + ${column}`)};
  }
  put(i, sum);`,
  );
}
