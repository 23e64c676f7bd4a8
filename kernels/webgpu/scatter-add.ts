import { type Dim, multiplyDims, type Shape } from '../graph/shape.js';
import { type ElementReader, type KernelBody, perElementKernel, u32, unravel } from './wgsl.js';

// Scatter-add without atomics, which would add in no fixed order. Two kernels first link the terms of each output row
// into a list that ends at the index `count`, and a third sums along each list.

function searchKernel(results: Dim, count: Dim, indices: ElementReader, wanted: string, from: string): KernelBody {
  // Backwards and with no early exit, so that all threads read the same index at each turn.
  return perElementKernel(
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
export const firstTermsKernel = (rows: Dim, count: Dim, indices: ElementReader): KernelBody =>
  searchKernel(rows, count, indices, 'i32(i)', '0u');

/** For each term, the next one of the same row. */
export const nextTermsKernel = (count: Dim, indices: ElementReader): KernelBody =>
  searchKernel(count, count, indices, indices('i'), 'i + 1u');

export function scatterAddKernel(
  shape: Shape,
  count: Dim,
  [values, first, next]: readonly ElementReader[],
): KernelBody {
  const [row, column] = unravel('i', shape);
  return perElementKernel(
    multiplyDims(shape),
    `
  var sum = 0.0;
  for (var j = u32(${first(row)}); j < ${u32(count)}; j = u32(${next('j')})) {
    sum += ${values(`j * ${u32(shape[1])} + ${column}`)};
  }
  put(i, sum);`,
  );
}
