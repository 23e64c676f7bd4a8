// How a site counts its rows in bins, and keeps small counts to itself.

import { countRowsOrEntities, type Examples, type ModelTable, pluralize, range, total } from '../../index.js';

/** Counts of rows in one or more series of ordered bins. After them comes the number of rows that were withheld. */
export interface Tally {
  readonly series: number;
  readonly bins: number;
  /** A cumulative statistic would be biased by a missing count, so its small counts are merged instead. */
  readonly smallCounts: 'withhold' | 'merge';
  /** Each row's `series * bins + bin`, or -1 if it is not counted. */
  findCells(data: Examples): Int32Array;
}

export interface CountRules {
  readonly minCount: number;
  /** Whether the sites have merged their small counts, so that cumulative statistics are approximate. */
  readonly isMerged: boolean;
}

/** One table of the result, with the counts that it is made from. */
export interface SummaryTable {
  readonly tallies: readonly Tally[];
  readonly reveals: string;
  /** `totals` has each tally's counts, summed over sites. */
  buildTable(totals: readonly (readonly number[])[], rules: CountRules): ModelTable;
}

export const countCells = ({ series, bins }: Tally) => series * bins + 1;

export const isSmallCount = (count: number, { minCount }: CountRules) => count > 0 && count < minCount;

/** Each bin's rows. */
type Bins = readonly (readonly number[])[];
type SizeCheck = (rows: readonly number[]) => boolean;

/** Joins neighbouring bins until each group is large enough, and counts a group in the bin of its middle row. */
function mergeSmallCounts(bins: Bins, isEnough: SizeCheck): number[] | undefined {
  const groups: number[][] = [];
  let open: number[] = [];
  const listRows = (group: readonly number[]) => group.flatMap((bin) => bins[bin]);
  for (const [bin, rows] of bins.entries()) {
    if (rows.length === 0) continue;
    open.push(bin);
    if (!isEnough(listRows(open))) continue;
    groups.push(open);
    open = [];
  }
  if (open.length > 0 && groups.length === 0) return undefined;
  groups.at(-1)?.push(...open);

  const counts = bins.map(() => 0);
  for (const group of groups) {
    const binOfEachRow = group.flatMap((bin) => bins[bin].map(() => bin));
    counts[binOfEachRow[binOfEachRow.length >> 1]] = binOfEachRow.length;
  }
  return counts;
}

/** A site's counts, of which each is 0 or covers at least `minCount` rows or, if the job has them, entities. */
export function countRows(tally: Tally, data: Examples, minCount: number): number[] {
  const isEnough: SizeCheck = (rows) => countRowsOrEntities(data, rows) >= minCount;
  const cells = range(tally.series * tally.bins).map((): number[] => []);
  for (const [row, cell] of tally.findCells(data).entries()) cells[cell]?.push(row);

  let counts = cells.map((rows) => (isEnough(rows) ? rows.length : 0));
  if (tally.smallCounts === 'merge') {
    const merged = range(tally.series).map((series) =>
      mergeSmallCounts(cells.slice(series * tally.bins, (series + 1) * tally.bins), isEnough),
    );
    // One series without the others, such as censored rows without the events, would mislead.
    counts = merged.every((series) => series !== undefined) ? merged.flat() : cells.map(() => 0);
  }
  return [...counts, total(cells.map(({ length }) => length)) - total(counts)];
}

/** Says how many rows the sites withheld from each tally, if any. */
export function listWithheldNotes(names: readonly string[], totals: readonly (readonly number[])[]): string[] {
  const parts = totals.flatMap((counts, i) => {
    const rows = counts[counts.length - 1];
    return rows > 0 ? `${pluralize(rows, 'row')} of ${names[i]}` : [];
  });
  return parts.length > 0 ? [`The sites withheld small counts: ${parts.join(', ')}.`] : [];
}

export const listMergedNotes = ({ minCount, isMerged }: CountRules): string[] =>
  isMerged
    ? [
        `Each site merged its counts into groups of ${minCount} or more, so these values are approximate. With privacy.secureAggregation or data.minCount: 1 they are not merged.`,
      ]
    : [];
