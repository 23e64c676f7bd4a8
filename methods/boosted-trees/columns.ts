import { type Examples, type FeatureSpec, memoize, readTable } from '../index.js';

/** The largest float32. Every value is kept below it, so that a split at it separates only the missing ones. */
export const ABOVE_ALL_VALUES = 3.4028234663852886e38;
const MAX_VALUE = 3.4e38;

/** The columns in float32, so that a threshold divides them here as it does in an exported model. Adding 0 turns -0 into 0. */
export const readColumns = memoize((data: Examples): Float32Array[] =>
  readTable(data).columns.map((column) =>
    new Float32Array(column).map((value) => Math.max(-MAX_VALUE, Math.min(MAX_VALUE, value)) + 0),
  ),
);

/** With the one that stands for any other value. A numeric column has none. */
export const countCategories = (feature: FeatureSpec) => (feature.type === 'category' ? feature.values.length + 1 : 0);

/** How many of the ascending values are at most `value`. */
export function countAtMost(sorted: ArrayLike<number>, value: number): number {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}
