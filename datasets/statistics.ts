import * as z from 'zod';
import { inputError } from '../shared/errors.js';
import { byName, total } from '../shared/records.js';
import type { Reading } from './options.js';
import { type Column, type Dataset, dataKinds, FEW_CLASSES, type Rows } from './rows.js';
import { nameKey } from './tables/cells.js';
import { MAX_COLUMNS } from './tables/roles.js';

export const MAX_CLASSES = 1000;
/** Of one column. Any further ones count as rare. */
export const MAX_CATEGORIES = 256;
/** In UTF-8. A longer value counts as rare. */
export const MAX_CATEGORY_BYTES = 64;

const count = z.int().nonnegative().default(0);

/** What there is to say of one column, or of the labels. Cells that are neither numbers nor strings are missing. */
const tallySchema = z.object({
  numbers: count,
  mean: z.number().default(0),
  deviation: z.number().nonnegative().default(0),
  strings: count,
  /** In all the strings together. */
  words: count,
  /** Each with its number of rows. Rare categories are left out, and so are labels that are measurements. */
  values: z
    .array(z.tuple([z.string(), count]))
    .max(MAX_CLASSES)
    .default([]),
});

export const statisticsSchema = z.object({
  rows: count,
  labels: tallySchema,
  /** In the order of the layout's. */
  columns: z.array(tallySchema).default([]),
});

/** The form of a site's data, which says nothing of any row. */
const layoutSchema = z.object({
  kind: z.enum(dataKinds),
  /** Of one example, unless it is a row of a table. */
  shape: z.array(z.int().positive()).min(1).max(3).optional(),
  /** A table's features. */
  columns: z.array(z.string()).min(1).max(MAX_COLUMNS).optional(),
  label: z.string().optional(),
  header: z.array(z.string()).optional(),
  array: z.boolean().optional(),
});

/** All that a site tells the server on joining. Under secure aggregation its statistics come later, in a sum. */
export const descriptionSchema = layoutSchema
  .extend({ statistics: statisticsSchema.optional() })
  .refine(({ kind, shape, columns }) => (kind === 'table' ? columns : shape && !columns))
  .refine(({ columns = [] }) => new Set(columns.map(nameKey)).size === columns.length)
  .refine(({ columns = [], statistics }) => !statistics || statistics.columns.length === columns.length);

export type Tally = z.output<typeof tallySchema>;
export type Statistics = z.output<typeof statisticsSchema>;
export type Layout = z.output<typeof layoutSchema>;
export type Description = z.output<typeof descriptionSchema>;
export type Described = Layout & { readonly statistics: Statistics };

export function layoutOf(rows: Rows): Layout {
  if (rows.kind !== 'table') return { kind: rows.kind, shape: [...rows.shape] };
  const { kind, label, header, columns, array } = rows;
  return { kind, columns: columns.map(({ name }) => name), label, header: [...header], array };
}

export const emptyTally = (): Tally => tallySchema.parse({});

/** Welford's method, which stays accurate when a mean dwarfs the spread. NaN is passed over. */
function moments<T>(items: readonly T[], numberOf: (item: T) => number) {
  let [numbers, mean, squares] = [0, 0, 0];
  for (const item of items) {
    const value = numberOf(item);
    if (Number.isNaN(value)) continue;
    const step = value - mean;
    mean += step / ++numbers;
    squares += step * (value - mean);
  }
  return { numbers, mean, deviation: Math.sqrt(squares / (numbers || 1)) };
}

const addTo = (counts: Map<string, number>, value: string, rows: number) =>
  counts.set(value, (counts.get(value) ?? 0) + rows);

export const commonestFirst = (counts: Iterable<[string, number]>) =>
  [...counts].sort(([a, first], [b, second]) => second - first || byName(a, b));

function tallyOf(column: Column, origins: readonly number[], minCount: number): Tally {
  if (column.numeric) return { ...emptyTally(), ...moments(origins, column.numberAt) };
  const counts = new Map<string, number>();
  for (const text of origins.map(column.textAt)) if (text !== undefined) addTo(counts, text, 1);
  const all = [...counts];
  const isCommon = ([value, rows]: [string, number]) =>
    rows >= minCount && new TextEncoder().encode(value).length <= MAX_CATEGORY_BYTES;
  return {
    ...emptyTally(),
    strings: total(all.map(([, rows]) => rows)),
    // Scripts that have no spaces get about a word for every two signs.
    words: total(all.map(([text, rows]) => rows * (text.match(/[\u3040-\u9fff]{1,2}|\p{L}+/gu)?.length ?? 0))),
    values: commonestFirst(all.filter(isCommon)).slice(0, MAX_CATEGORIES),
  };
}

/** Whether labels are quantities. One site cannot always tell: `agree` has the last word. */
export function areMeasurements(labels: readonly string[], task: Reading['task']): boolean {
  if (task !== 'auto') return task === 'regression';
  const numbers = [...new Set(labels)].map(Number);
  if (!numbers.every(Number.isFinite) || numbers.every((n) => Number.isInteger(n) && Math.abs(n) < MAX_CLASSES))
    return false;
  return numbers.length > FEW_CLASSES || 5 * numbers.length > labels.length;
}

/** A model needs an output for each class, so no label is withheld as rare. Those of test rows count for no rows. */
function labelTally({ train, test }: Dataset, task: Reading['task']): Tally {
  const all = train.labels.concat(test?.labels ?? []);
  if (all.every((label) => label === '')) return emptyTally();
  const numeric = all.every((label) => Number.isFinite(Number(label)));
  const tally = { ...emptyTally(), ...(numeric ? moments(train.labels, Number) : { strings: train.labels.length }) };
  if (task === 'regression' && !numeric)
    throw inputError(`data.task is regression, but the labels of ${train.source} are not numbers.`);
  if (areMeasurements(all, task)) return tally;

  const counts = new Map(all.map((label) => [label, 0]));
  for (const label of train.labels) addTo(counts, label, 1);
  const unique = task === 'auto' && train.kind === 'table' && !numeric && 2 * counts.size > all.length;
  if (counts.size > (unique ? FEW_CLASSES : MAX_CLASSES)) {
    const what = train.kind === 'table' ? `column "${train.label}"` : 'the label';
    throw inputError(
      `${train.source}: ${what} has ${counts.size} different values, too many for classes. Set data.label to the column to predict.`,
    );
  }
  return { ...tally, values: commonestFirst(counts) };
}

/** One site's own statistics, of its training rows. */
export function describe(data: Dataset, { task, minCount }: Pick<Reading, 'task' | 'minCount'>): Described {
  const { train } = data;
  const columns = train.kind === 'table' ? train.columns.map((each) => tallyOf(each, train.origins, minCount)) : [];
  return { ...layoutOf(train), statistics: { rows: train.labels.length, labels: labelTally(data, task), columns } };
}

/** For test data, whose classes a model needs and whose rows must not shape it. */
export const classesOnly = ({ statistics: { labels, columns }, ...layout }: Described): Described => ({
  ...layout,
  statistics: {
    rows: 0,
    labels: { ...emptyTally(), values: labels.values.map(([label]) => [label, 0]) },
    columns: columns.map(emptyTally),
  },
});

/** A site's statistics with its columns in this order. */
export function inOrderOf(names: readonly string[], { columns = [], statistics }: Described): Statistics {
  const tallies = new Map(columns.map((name, i) => [nameKey(name), statistics.columns[i]]));
  return { ...statistics, columns: names.map((name) => tallies.get(nameKey(name)) as Tally) };
}

function addTallies(parts: readonly Tally[]): Tally {
  const sum = (of: (part: Tally) => number) => total(parts.map(of));
  const numbers = sum((part) => part.numbers);
  const mean = sum((part) => part.numbers * part.mean) / (numbers || 1);
  const squares = sum((part) => part.numbers * (part.deviation ** 2 + (part.mean - mean) ** 2));
  const counts = new Map<string, number>();
  for (const { values } of parts) for (const [value, rows] of values) addTo(counts, value, rows);
  return {
    numbers,
    mean,
    deviation: Math.sqrt(squares / (numbers || 1)),
    strings: sum((part) => part.strings),
    words: sum((part) => part.words),
    values: commonestFirst(counts),
  };
}

/** The statistics of all the sites' rows together, in the first site's layout. */
export function pool(sites: readonly Described[]): Described {
  const [{ statistics: _, ...layout }] = sites;
  const parts = sites.map((site) => inOrderOf(layout.columns ?? [], site));
  return {
    ...layout,
    statistics: {
      rows: total(parts.map(({ rows }) => rows)),
      labels: addTallies(parts.map(({ labels }) => labels)),
      columns: parts[0].columns.map((_, i) => addTallies(parts.map(({ columns }) => columns[i]))),
    },
  };
}
