// The columns that can be summarised, and the round numbers at which their bins meet.

import * as z from 'zod';
import {
  type DataSchema,
  type Examples,
  featuresInFileOrder,
  formatNameList,
  normalizeColumnName,
  range,
  readTable,
  SettingError,
} from '../../index.js';

export const gridSchema = z
  .array(z.number())
  .min(1)
  .max(4096)
  .refine((values) => values.every((value, i) => i === 0 || value > values[i - 1]), 'list them in increasing order.');

export interface NumberColumn {
  readonly name: string;
  readonly mean: number;
  readonly deviation: number;
  /** As float32, which is how a table keeps its cells. NaN is a missing value. */
  read(data: Examples): Float64Array;
}

function listNumberColumns(schema: DataSchema): NumberColumn[] {
  const { columns = [], target, objective, reading } = schema;
  const features = featuresInFileOrder(schema).flatMap((feature) => {
    if (feature.type !== 'number') return [];
    return { ...feature, read: (data: Examples) => readTable(data).columns[columns.indexOf(feature)] };
  });
  if (!target || objective) return features;
  const readLabels = (data: Examples) => readTable(data).labels.map(Math.fround);
  return [...features, { name: reading?.label || 'label', ...target, read: readLabels }];
}

/** The named columns, or else all those of numbers. `path` is the key that names them. */
export function selectColumns(
  schema: DataSchema,
  names: readonly string[] | undefined,
  path: string[],
): NumberColumn[] {
  const columns = listNumberColumns(schema);
  if (columns.length === 0) throw new SettingError(path, 'the data has no column of numbers.');
  return (
    names?.map((name) => {
      const column = columns.find((each) => normalizeColumnName(each.name) === normalizeColumnName(name));
      if (column) return column;
      const known = formatNameList(columns.map((each) => each.name));
      throw new SettingError(path, `"${name}" is not among the columns of numbers: ${known}.`);
    }) ?? columns
  );
}

/** The largest of 1, 2 and 5 times a power of ten that is not above `limit`. */
export function chooseStep(limit: number): number {
  const exponent = Math.floor(Math.log10(limit));
  return [5, 2, 1].map((digit) => Number(`${digit}e${exponent}`)).find((step) => step <= limit) ?? 10 ** exponent;
}

/** The multiples of `step` that cover `low` to `high`. */
export function listMultiples(step: number, low: number, high: number): number[] {
  const first = Math.floor(low / step);
  return range(Math.ceil(high / step) - first + 1).map((i) => Number(((first + i) * step).toPrecision(15)));
}

/** How many of a grid's points pass a test that only its first ones do. */
export function countLeading(grid: readonly number[], passes: (point: number) => boolean): number {
  let low = 0;
  let high = grid.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(grid[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}
