import * as z from 'zod';
import { inputError } from '../shared/errors.js';
import { total } from '../shared/math.js';
import { compareNames } from '../shared/objects.js';
import type { ReadOptions } from './read-options.js';
import { type Dataset, dataKinds, type Rows } from './rows.js';
import { normalizeColumnName } from './tables/cells.js';
import { MAX_COLUMNS } from './tables/column-roles.js';
import { FEW_CLASSES, type TableColumn } from './tables/table-types.js';

export const MAX_CLASSES = 1000;
/** The most categories in one column. Any further ones count as rare. */
export const MAX_CATEGORIES = 256;
/** The longest category, in bytes of UTF-8. A longer value counts as rare. */
export const MAX_CATEGORY_BYTES = 64;

const count = z.int().nonnegative().default(0);

/** The statistics of one column, or of the labels. `numbers` and `strings` count cells, and the rest are missing. */
const columnStatisticsSchema = z.object({
  numbers: count,
  mean: z.number().default(0),
  deviation: z.number().nonnegative().default(0),
  strings: count,
  /** The number of words in all the strings together. */
  words: count,
  /** Each value with its number of rows. Rare categories are left out, and so are regression labels. */
  values: z
    .array(z.tuple([z.string(), count]))
    .max(MAX_CLASSES)
    .default([]),
});

export const statisticsSchema = z.object({
  rows: count,
  labels: columnStatisticsSchema,
  /** In the order of the layout's `columns`. */
  columns: z.array(columnStatisticsSchema).default([]),
});

/** The layout of a client's data, which reveals nothing about any row. */
const layoutSchema = z.object({
  kind: z.enum(dataKinds),
  /** The shape of one example. A table has none. */
  shape: z.array(z.int().positive()).min(1).max(3).optional(),
  /** A table's features. */
  columns: z.array(z.string()).min(1).max(MAX_COLUMNS).optional(),
  label: z.string().optional(),
  header: z.array(z.string()).optional(),
  array: z.boolean().optional(),
});

/** All that a client tells the server on joining. Under secure aggregation its statistics come later, in a sum. */
export const descriptionSchema = layoutSchema
  .extend({ statistics: statisticsSchema.optional() })
  .refine(({ kind, shape, columns }) => (kind === 'table' ? columns : shape && !columns))
  .refine(({ columns = [] }) => new Set(columns.map(normalizeColumnName)).size === columns.length)
  .refine(({ columns = [], statistics }) => !statistics || statistics.columns.length === columns.length);

export type ColumnStatistics = z.output<typeof columnStatisticsSchema>;
export type DataStatistics = z.output<typeof statisticsSchema>;
export type DataLayout = z.output<typeof layoutSchema>;
export type DataDescription = z.output<typeof descriptionSchema>;
export type ClientStatistics = DataLayout & { readonly statistics: DataStatistics };

/** Returns nothing if the JSON is missing or malformed. */
export function parseDescription(json: string): DataDescription | undefined {
  try {
    return descriptionSchema.parse(JSON.parse(json));
  } catch {
    return undefined;
  }
}

export function extractLayout(rows: Rows): DataLayout {
  if (rows.kind !== 'table') return { kind: rows.kind, shape: [...rows.shape] };
  const { kind, label, header, columns, array } = rows;
  return { kind, columns: columns.map(({ name }) => name), label, header: [...header], array };
}

export const emptyColumnStatistics = (): ColumnStatistics => columnStatisticsSchema.parse({});

/** Welford's method, which stays accurate when a mean dwarfs the spread. NaN is passed over. */
function computeMoments<T>(items: readonly T[], toNumber: (item: T) => number) {
  let numbers = 0;
  let mean = 0;
  let sumSquares = 0;
  for (const item of items) {
    const value = toNumber(item);
    if (Number.isNaN(value)) continue;
    const delta = value - mean;
    mean += delta / ++numbers;
    sumSquares += delta * (value - mean);
  }
  return { numbers, mean, deviation: Math.sqrt(sumSquares / (numbers || 1)) };
}

const addCount = (counts: Map<string, number>, value: string, rows: number) =>
  counts.set(value, (counts.get(value) ?? 0) + rows);

export const sortByFrequency = (counts: Iterable<[string, number]>) =>
  [...counts].sort(([a, first], [b, second]) => second - first || compareNames(a, b));

function computeColumnStatistics(column: TableColumn, origins: readonly number[], minCount: number): ColumnStatistics {
  if (column.numeric) return { ...emptyColumnStatistics(), ...computeMoments(origins, column.numberAt) };
  const counts = new Map<string, number>();
  for (const text of origins.map(column.textAt)) if (text !== undefined) addCount(counts, text, 1);
  const valueCounts = [...counts];
  const isReportable = ([value, rows]: [string, number]) =>
    rows >= minCount && new TextEncoder().encode(value).length <= MAX_CATEGORY_BYTES;
  return {
    ...emptyColumnStatistics(),
    strings: total(valueCounts.map(([, rows]) => rows)),
    // Scripts that have no spaces get about a word for every two signs.
    words: total(valueCounts.map(([text, rows]) => rows * (text.match(/[\u3040-\u9fff]{1,2}|\p{L}+/gu)?.length ?? 0))),
    values: sortByFrequency(valueCounts.filter(isReportable)).slice(0, MAX_CATEGORIES),
  };
}

/**
 * Whether labels are regression targets. One client cannot always tell, so `buildSchema` decides from the pooled
 * statistics.
 */
export function areContinuousLabels(labels: readonly string[], task: ReadOptions['task']): boolean {
  if (task !== 'auto') return task === 'regression';
  const numbers = [...new Set(labels)].map(Number);
  if (!numbers.every(Number.isFinite) || numbers.every((n) => Number.isInteger(n) && Math.abs(n) < MAX_CLASSES))
    return false;
  return numbers.length > FEW_CLASSES || 5 * numbers.length > labels.length;
}

/**
 * A model needs an output for each class, so no label is withheld as rare. A label that only test rows have is listed
 * with a count of 0.
 */
function computeLabelStatistics({ train, test }: Dataset, task: ReadOptions['task']): ColumnStatistics {
  const allLabels = train.labels.concat(test?.labels ?? []);
  if (allLabels.every((label) => label === '')) return emptyColumnStatistics();
  const numeric = allLabels.every((label) => Number.isFinite(Number(label)));
  const statistics = {
    ...emptyColumnStatistics(),
    ...(numeric ? computeMoments(train.labels, Number) : { strings: train.labels.length }),
  };
  if (task === 'regression' && !numeric)
    throw inputError(`data.task is regression, but the labels of ${train.source} are not numbers.`);
  if (areContinuousLabels(allLabels, task)) return statistics;

  const counts = new Map(allLabels.map((label) => [label, 0]));
  for (const label of train.labels) addCount(counts, label, 1);
  const looksLikeIds = task === 'auto' && train.kind === 'table' && !numeric && 2 * counts.size > allLabels.length;
  if (counts.size > (looksLikeIds ? FEW_CLASSES : MAX_CLASSES)) {
    const what = train.kind === 'table' ? `column "${train.label}"` : 'the label';
    throw inputError(
      `${train.source}: ${what} has ${counts.size} different values, too many for classes. Set data.label to the column to predict.`,
    );
  }
  return { ...statistics, values: sortByFrequency(counts) };
}

/** One client's statistics, of its training rows. */
export function computeStatistics(
  data: Dataset,
  { task, minCount }: Pick<ReadOptions, 'task' | 'minCount'>,
): ClientStatistics {
  const { train } = data;
  const columns =
    train.kind === 'table' ? train.columns.map((each) => computeColumnStatistics(each, train.origins, minCount)) : [];
  return {
    ...extractLayout(train),
    statistics: { rows: train.labels.length, labels: computeLabelStatistics(data, task), columns },
  };
}

/** Drops all but the classes. A model needs the classes of test data, but its rows must not affect the scaling. */
export const keepOnlyClasses = ({
  statistics: { labels, columns },
  ...layout
}: ClientStatistics): ClientStatistics => ({
  ...layout,
  statistics: {
    rows: 0,
    labels: { ...emptyColumnStatistics(), values: labels.values.map(([label]) => [label, 0]) },
    columns: columns.map(emptyColumnStatistics),
  },
});

/** A client's statistics with its columns in the given order. */
export function reorderColumns(
  names: readonly string[],
  { columns = [], statistics }: ClientStatistics,
): DataStatistics {
  const byColumn = new Map(columns.map((name, i) => [normalizeColumnName(name), statistics.columns[i]]));
  return { ...statistics, columns: names.map((name) => byColumn.get(normalizeColumnName(name)) as ColumnStatistics) };
}

function mergeColumnStatistics(parts: readonly ColumnStatistics[]): ColumnStatistics {
  const sum = (getValue: (part: ColumnStatistics) => number) => total(parts.map(getValue));
  const numbers = sum((part) => part.numbers);
  const mean = sum((part) => part.numbers * part.mean) / (numbers || 1);
  const sumSquares = sum((part) => part.numbers * (part.deviation ** 2 + (part.mean - mean) ** 2));
  const counts = new Map<string, number>();
  for (const { values } of parts) for (const [value, rows] of values) addCount(counts, value, rows);
  return {
    numbers,
    mean,
    deviation: Math.sqrt(sumSquares / (numbers || 1)),
    strings: sum((part) => part.strings),
    words: sum((part) => part.words),
    values: sortByFrequency(counts),
  };
}

/** The statistics of all the clients' rows together, in the first client's layout. */
export function mergeStatistics(clients: readonly ClientStatistics[]): ClientStatistics {
  const [{ statistics: _, ...layout }] = clients;
  const parts = clients.map((client) => reorderColumns(layout.columns ?? [], client));
  return {
    ...layout,
    statistics: {
      rows: total(parts.map(({ rows }) => rows)),
      labels: mergeColumnStatistics(parts.map(({ labels }) => labels)),
      columns: parts[0].columns.map((_, i) => mergeColumnStatistics(parts.map(({ columns }) => columns[i]))),
    },
  };
}
