import * as z from 'zod';
import { type DataSchema, nameSchema, range, total } from '../../index.js';
import { chooseStep, countLeading, gridSchema, listMultiples, type NumberColumn, selectColumns } from './grids.js';
import { type CountRules, isSmallCount, listWithheldNotes, type SummaryTable, type Tally } from './tally.js';

export const histogramOptions = z.strictObject({
  /** By default every column of numbers or, if `edges` has any, only those. */
  columns: z.array(nameSchema).min(1).optional(),
  /** By a column's name, the values at which its bins meet. */
  edges: z.record(z.string(), gridSchema).default({}),
});

const chooseEdges = ({ mean, deviation }: NumberColumn) =>
  listMultiples(chooseStep(0.75 * deviation), mean - 3 * deviation, mean + 3 * deviation);

/** The first bin has no lower edge, and the last no upper one. */
const createTally = ({ read }: NumberColumn, edges: readonly number[]): Tally => ({
  series: 1,
  bins: edges.length + 1,
  smallCounts: 'withhold',
  findCells: (data) =>
    Int32Array.from(read(data), (value) =>
      Number.isNaN(value) ? -1 : countLeading(edges, (edge) => Math.fround(edge) <= value),
    ),
});

/** The column's total is known, so if the small counts add up to a small count, the next smallest is withheld with them. */
function withholdSmallCounts(counts: readonly number[], rules: CountRules): (number | null)[] {
  const isSmall = (count: number) => isSmallCount(count, rules);
  const nextSmallest = Math.min(...counts.filter((count) => count >= rules.minCount));
  const furtherBin = isSmall(total(counts.filter(isSmall))) ? counts.indexOf(nextSmallest) : -1;
  return counts.map((count, bin) => (isSmall(count) || bin === furtherBin ? null : count));
}

export function createHistograms(options: z.output<typeof histogramOptions>, schema: DataSchema): SummaryTable {
  const path = ['method', 'histograms'];
  const withEdges = selectColumns(schema, Object.keys(options.edges), [...path, 'edges']);
  const givenEdges = new Map(Object.values(options.edges).map((edges, i) => [withEdges[i].name, edges]));
  const listed = selectColumns(schema, options.columns ?? (withEdges.length > 0 ? [] : undefined), [
    ...path,
    'columns',
  ]);
  const columns = [...listed.filter(({ name }) => !givenEdges.has(name)), ...withEdges];
  const grids = columns.map((column) => givenEdges.get(column.name) ?? chooseEdges(column));
  const names = columns.map(({ name }) => name);
  return {
    tallies: columns.map((column, i) => createTally(column, grids[i])),
    reveals: 'For a histogram, a site sends its number of rows in each bin of a column.',
    buildTable(totals, rules) {
      const rows = grids.flatMap((edges, i) => {
        const counts = totals[i].slice(0, -1);
        const bins = range(counts.length);
        const shown = givenEdges.has(names[i])
          ? bins
          : bins.slice(counts.findIndex(Boolean), counts.findLastIndex(Boolean) + 1);
        const shownCounts = withholdSmallCounts(counts, rules);
        return shown.map((bin) => [names[i], edges[bin - 1] ?? null, edges[bin] ?? null, shownCounts[bin]]);
      });
      const hasSmallCounts = rows.some((row) => row.at(-1) === null);
      const notes = [
        'A bin includes its lower edge.',
        ...(hasSmallCounts
          ? [`Counts from 1 to ${rules.minCount - 1} are withheld, with one more where the total would give them away.`]
          : []),
        ...listWithheldNotes(names, totals),
      ];
      return { name: 'histograms', columns: ['column', 'from', 'to', 'rows'], rows, notes };
    },
  };
}
