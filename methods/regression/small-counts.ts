// A sum over a few rows is as good as those rows. So without secure aggregation, a site leaves out of its sums whatever
// would single out fewer than `data.minCount` of its rows, or of its entities.

import {
  countRowsOrEntities,
  type DataSchema,
  type Examples,
  type Job,
  range,
  readTable,
  SeededRandom,
} from '../index.js';
import type { RegressionModel } from './regression-model.js';

function groupRows(rows: readonly number[], values: Float64Array): Map<number, number[]> {
  const groups = new Map<number, number[]>();
  for (const row of rows) {
    const group = groups.get(values[row]);
    if (group) group.push(row);
    else groups.set(values[row], [row]);
  }
  return groups;
}

/**
 * The sets of rows that a column's terms tell apart from the rest: those of each category, those with a missing value,
 * and in a column of numbers those that differ from its commonest one.
 */
function listSeparableGroups(rows: readonly number[], values: Float64Array, isCategory: boolean): number[][] {
  const groups = groupRows(rows, values);
  if (isCategory) return [...groups.values()];
  const missing = groups.get(Number.NaN) ?? [];
  groups.delete(Number.NaN);
  const [, ...others] = [...groups.values()].sort((a, b) => b.length - a.length);
  return [missing, others.flat()];
}

/** The rows that a site's sums may cover when the server sees those sums. */
export function selectReportableRows(data: Examples, model: RegressionModel, schema: DataSchema, job: Job) {
  const isSmall = (group: readonly number[]) =>
    group.length > 0 && countRowsOrEntities(data, group) < job.data.minCount;
  const omitted = new Set<number>();
  const randomRows = new SeededRandom(job.seed, 'small-counts').shuffled(range(data.size));

  let rows = range(data.size);
  // Leaving rows out can make another group small.
  for (let count = 0; rows.length !== count; ) {
    count = rows.length;
    const groups = readTable(data).columns.flatMap((values, i) =>
      listSeparableGroups(rows, values, schema.columns?.[i].type === 'category'),
    );
    for (const row of groups.filter(isSmall).flat()) omitted.add(row);
    // The server has the statistics of all the rows, and so can subtract to get the sums of those that are left out.
    for (const row of randomRows) {
      if (!isSmall([...omitted])) break;
      omitted.add(row);
    }
    rows = rows.filter((row) => !omitted.has(row));
  }

  // To choose rows by their outcome would bias the fit, so a rare outcome keeps the whole site out.
  const outcomeGroups = listSeparableGroups(rows, model.readOutcomes(data), false);
  return [rows, ...outcomeGroups].some(isSmall) ? [] : rows;
}
