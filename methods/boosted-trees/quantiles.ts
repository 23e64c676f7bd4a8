// Finds the bins of a numeric column from counts alone. A quantile sketch would depend on how the rows are split, and could not
// be summed under a mask. So the server starts with one interval that holds every float32, has the clients count their values
// in equal parts of it, and goes on dividing the parts that hold many.

import { total } from '../index.js';
import { countAtMost } from './columns.js';

/** The keys from `start` on. `width` is a power of two. */
export interface Interval {
  readonly start: number;
  readonly width: number;
}

/** An interval, and the number of rows whose value is in it. */
export interface CountedInterval extends Interval {
  readonly count: number;
}

export interface BinLimits {
  readonly maxBins: number;
  /** No bin has fewer rows, and an interval with fewer is not divided, so that a rare value is not pinned down. */
  readonly minCount: number;
}

const SIGN_BIT = 2 ** 31;
const scratchFloat = new Float32Array(1);
const scratchBits = new Uint32Array(scratchFloat.buffer);

/** A float32 as an unsigned integer that sorts as it does. */
function toKey(value: number): number {
  scratchFloat[0] = value;
  return scratchBits[0] >= SIGN_BIT ? ~scratchBits[0] >>> 0 : scratchBits[0] + SIGN_BIT;
}

function fromKey(key: number): number {
  scratchBits[0] = key >= SIGN_BIT ? key - SIGN_BIT : ~key;
  return scratchFloat[0];
}

export const FIRST_CELL: CountedInterval = { start: 0, width: 2 ** 32, count: Infinity };

/** The counts that a client sends for one column. Each pass then settles at least 4 of a key's 32 bits. */
export const countSlots = (maxBins: number) => 16 * maxBins;

/** How many parts each of these intervals is divided into, if it is wide enough. */
const countParts = (intervals: readonly Interval[], maxBins: number) =>
  2 ** Math.floor(Math.log2(countSlots(maxBins) / intervals.length));

/** On a client: adds the number of values in each part of each interval to `counts`. */
export function countValues(
  values: Float32Array,
  intervals: readonly Interval[],
  maxBins: number,
  counts: Float64Array,
): void {
  const parts = countParts(intervals, maxBins);
  const starts = intervals.map(({ start }) => start);
  for (const value of values) {
    if (Number.isNaN(value)) continue;
    const key = toKey(value);
    const index = countAtMost(starts, key) - 1;
    if (index < 0) continue;
    const { start, width } = intervals[index];
    if (key < start + width) counts[index * parts + Math.floor((key - start) / Math.max(1, width / parts))]++;
  }
}

/** The cells to divide next: at most `maxBins`. While each could be a bin of its own that is all, and then only the full ones. */
export function selectCellsToDivide(
  cells: readonly CountedInterval[],
  { maxBins, minCount }: BinLimits,
): CountedInterval[] {
  const fullCount = cells.length > maxBins ? total(cells.map(({ count }) => count)) / maxBins : 0;
  return cells.filter(({ width, count }) => width > 1 && count > fullCount && count >= Math.max(2, minCount));
}

/** Puts the parts that hold any rows in place of the cells that were `divided`. */
export function divideCells(
  cells: readonly CountedInterval[],
  divided: readonly CountedInterval[],
  maxBins: number,
  counts: Float64Array,
): CountedInterval[] {
  const parts = countParts(divided, maxBins);
  return cells.flatMap((cell) => {
    const index = divided.indexOf(cell);
    if (index < 0) return [cell];
    const width = Math.max(1, cell.width / parts);
    return Array.from(counts.subarray(index * parts, (index + 1) * parts), (count, part) => ({
      start: cell.start + part * width,
      width,
      count,
    })).filter(({ count }) => count > 0);
  });
}

/** A float32 above all of `below` and at most all of `above`: halfway, if there is room. */
function findThreshold(below: Interval, above: Interval): number {
  const last = fromKey(below.start + below.width - 1);
  const first = fromKey(above.start);
  const middle = Math.fround((last + first) / 2);
  return middle > last ? middle : first;
}

/**
 * Merges the cells into bins of about equal counts, and returns the thresholds between those. A value as common as a
 * column's zeros takes one bin, and the others are shared among the remaining rows.
 */
export function chooseThresholds(cells: readonly CountedInterval[], { maxBins, minCount }: BinLimits): number[] {
  let remainingRows = total(cells.map(({ count }) => count));
  const commonCount = remainingRows / maxBins;
  const isCommon = ({ count }: CountedInterval) => count >= commonCount;
  const commonCells = cells.filter(isCommon);
  const otherRows = remainingRows - total(commonCells.map(({ count }) => count));
  const share = cells.length <= maxBins ? 0 : otherRows / (maxBins - commonCells.length);
  const thresholds: number[] = [];
  let rowsInBin = 0;
  // What a bin holds beyond its share counts toward the next one, so that all `maxBins` are used.
  let surplusRows = 0;
  for (let i = 0; i + 1 < cells.length && thresholds.length + 1 < maxBins; i++) {
    rowsInBin += cells[i].count;
    remainingRows -= cells[i].count;
    if (!isCommon(cells[i])) surplusRows += cells[i].count;
    const isFull = isCommon(cells[i]) || surplusRows >= share;
    if (!isFull || Math.min(rowsInBin, remainingRows) < minCount) continue;
    thresholds.push(findThreshold(cells[i], cells[i + 1]));
    if (!isCommon(cells[i])) surplusRows -= share;
    rowsInBin = 0;
  }
  return thresholds;
}
