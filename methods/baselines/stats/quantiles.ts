import * as z from 'zod';
import { type DataSchema, nameSchema, total } from '../../index.js';
import { chooseStep, countLeading, listMultiples, type NumberColumn, selectColumns } from './grids.js';
import { type CountRules, listMergedNotes, listWithheldNotes, type SummaryTable, type Tally } from './tally.js';

export const quantileOptions = z.strictObject({
  /** By default every column of numbers. */
  columns: z.array(nameSchema).min(1).optional(),
  probabilities: z.array(z.number().min(0.01).max(0.99)).min(1).max(99).default([0.05, 0.25, 0.5, 0.75, 0.95]),
});

const STEPS_PER_DEVIATION = 100;
/** By Cantelli's inequality, the quantiles from 0.01 to 0.99 lie within this many deviations of the mean. */
const REACH = 10;
/** So that 0.07 of 100 rows is 7 of them, and not a little more. */
const RANK_TOLERANCE = 1e-9;

/** Each value is rounded up to the grid. The last bin has those above it. */
const createTally = ({ read }: NumberColumn, grid: readonly number[]): Tally => ({
  series: 1,
  bins: grid.length + 1,
  smallCounts: 'merge',
  findCells: (data) =>
    Int32Array.from(read(data), (value) =>
      Number.isNaN(value) ? -1 : countLeading(grid, (point) => Math.fround(point) < value),
    ),
});

/** The lowest point of the grid that this fraction of the rows does not exceed. One near either end would be a single row's value. */
function findQuantile(grid: readonly number[], counts: readonly number[], probability: number, rules: CountRules) {
  const rows = total(counts);
  const rank = Math.ceil(probability * rows - RANK_TOLERANCE);
  if (Math.min(rank, rows + 1 - rank) < rules.minCount) return null;
  let rowsSoFar = 0;
  const bin = counts.findIndex((count) => {
    rowsSoFar += count;
    return rowsSoFar >= rank;
  });
  // The first bin has every value below the grid too.
  return bin === 0 ? null : (grid[bin] ?? null);
}

export function createQuantiles(options: z.output<typeof quantileOptions>, schema: DataSchema): SummaryTable {
  const { probabilities } = options;
  const columns = selectColumns(schema, options.columns, ['method', 'quantiles', 'columns']);
  const names = columns.map(({ name }) => name);
  const steps = columns.map(({ deviation }) => chooseStep(deviation / STEPS_PER_DEVIATION));
  const grids = columns.map(({ mean, deviation }, i) =>
    listMultiples(steps[i], mean - REACH * deviation, mean + REACH * deviation),
  );
  return {
    tallies: columns.map((column, i) => createTally(column, grids[i])),
    reveals: `For quantiles, a site sends its number of rows in bins of at most 1/${STEPS_PER_DEVIATION} of a column's deviation. Those show the column's values, though not which row has which.`,
    buildTable(totals, rules) {
      const rows = grids.map((grid, i) => {
        const counts = totals[i].slice(0, -1);
        const quantiles = probabilities.map((probability) => findQuantile(grid, counts, probability, rules));
        return [names[i], total(counts), ...quantiles, steps[i]];
      });
      const hasGaps = rows.some((row) => row.includes(null));
      const notes = [
        'A quantile is rounded up to a multiple of its step.',
        ...(hasGaps
          ? [
              `One is withheld if it is among the ${rules.minCount - 1} lowest or highest rows, or is over ${REACH} deviations from the mean.`,
            ]
          : []),
        ...listMergedNotes(rules),
        ...listWithheldNotes(names, totals),
      ];
      const headings = probabilities.map((probability) => `${Number((100 * probability).toPrecision(10))}%`);
      return { name: 'quantiles', columns: ['column', 'rows', ...headings, 'step'], rows, notes };
    },
  };
}
