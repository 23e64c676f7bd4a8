// A sum over a few rows is as good as those rows. So without secure aggregation, a site leaves out of its sums whatever
// would single out fewer than `data.minCount` of its rows, or of its entities.

import { type DataSchema, type Examples, range, readTable } from '../index.js';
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
export function selectReportableRows(data: Examples, model: RegressionModel, schema: DataSchema, minCount: number) {
  const { columns, entities } = readTable(data);
  const isSmall = (group: readonly number[]) =>
    group.length > 0 && (entities ? new Set(group.map((row) => entities[row])).size : group.length) < minCount;

  let rows = range(data.size);
  // Leaving rows out can make another group small.
  for (let count = 0; rows.length !== count; ) {
    count = rows.length;
    const groups = columns.flatMap((values, i) =>
      listSeparableGroups(rows, values, schema.columns?.[i].type === 'category'),
    );
    const singledOut = new Set(groups.filter(isSmall).flat());
    rows = rows.filter((row) => !singledOut.has(row));
  }

  // To choose rows by their outcome would bias the fit, so a rare outcome keeps the whole site out.
  const outcomeGroups = listSeparableGroups(rows, model.readOutcomes(data), false);
  return [rows, ...outcomeGroups].some(isSmall) ? [] : rows;
}
