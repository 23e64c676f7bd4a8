import * as z from 'zod';
import { inputError } from '../shared/errors.js';
import { total } from '../shared/math.js';
import { compareNames } from '../shared/objects.js';
import { countClasses, normalizeTag } from './label-sets.js';
import { type DataLayout, layoutSchema, mergeLayouts } from './layouts.js';
import { computeMoments, computeRobustMoments } from './moments.js';
import { findObjective } from './objectives/index.js';
import { type ColumnType, createTypeLookup, type ReadOptions } from './read-options.js';
import type { Dataset, Rows } from './rows.js';
import { normalizeCategory, normalizeColumnName, normalizeLabel } from './tables/cells.js';
import { unnamedColumn } from './tables/column-roles.js';
import { ContractError, describeUndeclaredLabel } from './tables/contract-check.js';
import { findIdentifierKind, isContactDetail } from './tables/identifiers.js';
import { FEW_CLASSES, type TableColumn, type TableRows } from './tables/table-types.js';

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

/** All that a client tells the server on joining. Under secure aggregation its statistics come later, in a sum. */
export const descriptionSchema = layoutSchema
  .extend({ statistics: statisticsSchema.optional() })
  .refine(({ kind, shape, columns }) => (kind === 'table' ? columns : shape && !columns))
  .refine(({ columns = [] }) => new Set(columns.map(normalizeColumnName)).size === columns.length)
  .refine(({ columns = [], statistics }) => !statistics || statistics.columns.length === columns.length);

export type ColumnStatistics = z.output<typeof columnStatisticsSchema>;
export type DataStatistics = z.output<typeof statisticsSchema>;
export type DataDescription = z.output<typeof descriptionSchema>;
export type ClientStatistics = DataLayout & { readonly statistics: DataStatistics };

type StatisticsOptions = Pick<
  ReadOptions,
  'task' | 'minCount' | 'types' | 'features' | 'label' | 'labels' | 'scale' | 'window' | 'time'
>;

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
  const { kind, label, columns, array } = rows;
  const undeclared = new Set(rows.undeclared);
  const header = rows.header.map((name, position) => (undeclared.has(name) ? unnamedColumn(position) : name));
  const interval = rows.windows?.interval;
  return { kind, columns: columns.map(({ name }) => name), label, header, array, ...(interval && { interval }) };
}

/** The columns that look like identifiers, and that the job gives no type. */
export function listIdentifierColumns(rows: TableRows, options: Pick<ReadOptions, 'types' | 'features'>) {
  // An array has no names to go by, and dropping one of its columns would shift the rest.
  if (rows.array && rows.columns.every(({ name }) => /^x\d+$/.test(name))) return [];
  const typeOf = createTypeLookup(options);
  return rows.columns.flatMap((column) => {
    const reason = typeOf(column.name) ? undefined : findIdentifierKind(column);
    return reason ? [{ name: column.name, reason }] : [];
  });
}

export const emptyColumnStatistics = (): ColumnStatistics => columnStatisticsSchema.parse({});

const addCount = (counts: Map<string, number>, value: string, rows: number) =>
  counts.set(value, (counts.get(value) ?? 0) + rows);

export const sortByFrequency = (counts: Iterable<[string, number]>) =>
  [...counts].sort(([a, first], [b, second]) => second - first || compareNames(a, b));

/** Adds up values that differ only in letter case, under their commonest spelling. */
export function mergeSpellings(counts: Iterable<[string, number]>, toKey = normalizeCategory): [string, number][] {
  const merged = new Map<string, [string, number]>();
  for (const [value, rows] of sortByFrequency(counts)) {
    const [spelling, earlierRows] = merged.get(toKey(value)) ?? [value, 0];
    merged.set(toKey(value), [spelling, earlierRows + rows]);
  }
  return sortByFrequency(merged.values());
}

export const isCaseSensitive = (name: string, { features }: Pick<ReadOptions, 'features'>) =>
  features?.some((each) => each.caseSensitive && normalizeColumnName(each.name) === normalizeColumnName(name)) ?? false;

/** The keys of the values that at least `minCount` entities have. With no entities, each row is one. */
function findCommonValues(
  { textAt }: TableColumn,
  { origins, entities }: TableRows,
  minCount: number,
  toKey: (value: string) => string,
): Set<string> {
  const common = new Set<string>();
  const holders = new Map<string, (string | number)[]>();
  for (const [row, sourceRow] of origins.entries()) {
    const text = textAt(sourceRow);
    if (text === undefined || text.length > MAX_CATEGORY_BYTES) continue;
    const key = toKey(text);
    if (common.has(key)) continue;
    const holder = entities?.[row] ?? row;
    const known = holders.get(key) ?? [];
    if (!entities || !known.includes(holder)) known.push(holder);
    holders.set(key, known);
    if (known.length >= minCount) common.add(key);
  }
  return common;
}

function computeStringStatistics(column: TableColumn, rows: TableRows, options: StatisticsOptions, type?: ColumnType) {
  const counts = new Map<string, number>();
  for (const text of rows.origins.map(column.textAt)) if (text !== undefined) addCount(counts, text, 1);
  const valueCounts = [...counts];
  const caseSensitive = isCaseSensitive(column.name, options);
  const toKey = caseSensitive ? String : normalizeCategory;
  // Text is hashed, so a model needs none of its values.
  const common = type === 'text' ? new Set() : findCommonValues(column, rows, options.minCount, toKey);
  // A type lets through a column of contact details, of which the site is warned, but not a stray one among categories.
  const keepsContactDetails = type !== undefined && findIdentifierKind(column) === 'contact';
  const reportable = valueCounts.filter(
    ([value]) =>
      common.has(toKey(value)) &&
      new TextEncoder().encode(value).length <= MAX_CATEGORY_BYTES &&
      (keepsContactDetails || !isContactDetail(value)),
  );
  return {
    strings: total(valueCounts.map(([, count]) => count)),
    // Scripts that have no spaces get about a word for every two signs.
    words: total(
      valueCounts.map(([text, count]) => count * (text.match(/[\u3040-\u9fff]{1,2}|\p{L}+/gu)?.length ?? 0)),
    ),
    values: (caseSensitive ? sortByFrequency(reportable) : mergeSpellings(reportable)).slice(0, MAX_CATEGORIES),
  };
}

function computeColumnStatistics(
  column: TableColumn,
  rows: TableRows,
  options: StatisticsOptions,
  type?: ColumnType,
): ColumnStatistics {
  if (!column.numeric) return { ...emptyColumnStatistics(), ...computeStringStatistics(column, rows, options, type) };
  const compute = options.scale === 'robust' ? computeRobustMoments : computeMoments;
  const { numbers, mean, deviation } = compute(rows.origins, column.numberAt);
  return { ...emptyColumnStatistics(), numbers, mean, deviation };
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
  // Whole numbers that recur at all are likely codes, such as 1001 and 2002.
  const minRowsPerClass = numbers.every(Number.isInteger) ? 2 : 5;
  return numbers.length > FEW_CLASSES || minRowsPerClass * numbers.length > labels.length;
}

/** Many classes are numbered without gaps, and each has several rows. Counts thin out toward their largest. */
export function looksLikeCounts({ values, strings }: ColumnStatistics): boolean {
  if (values.length <= FEW_CLASSES || strings > 0) return false;
  const numbers = values.map(([label]) => Number(label));
  const span = Math.max(...numbers) - Math.min(...numbers) + 1;
  return values.length < 0.9 * span || values.filter(([, rows]) => rows <= 1).length > 0.1 * values.length;
}

/** Labels are sent as they are, so these checks come first. */
function checkLabelsMayLeave(train: Rows, labels: readonly string[], options: StatisticsOptions): void {
  const declared = options.labels && new Set(options.labels.map(normalizeLabel));
  const undeclared = declared && labels.find((label) => !declared.has(normalizeLabel(label)));
  if (options.labels && undeclared !== undefined)
    throw new ContractError(
      `${train.source} does not fit the job: its label ${describeUndeclaredLabel(undeclared, options.labels)}`,
      'its data has a label that the job does not declare',
    );
  if (train.kind === 'table' && !options.label && !declared && labels.some(isContactDetail))
    throw inputError(
      `${train.source}: column "${train.label}" is taken for the label, and holds contact details. Set data.label to the column to predict.`,
    );
}

/** For rows that have several classes each, `values` has the number of training rows with each class. */
function computeLabelSetStatistics(
  train: Rows,
  classes: readonly string[],
  options: StatisticsOptions,
): ColumnStatistics {
  const counts = countClasses(train.labels);
  if (classes.length > MAX_CLASSES)
    throw inputError(
      `${train.source} has ${classes.length} labels, and the limit is ${MAX_CLASSES}. Raise data.minCount.`,
    );
  checkLabelsMayLeave(train, classes, options);
  const values = mergeSpellings(
    classes.map((name) => [name, counts.get(name) ?? 0]),
    normalizeTag,
  );
  return { ...emptyColumnStatistics(), strings: train.labels.length, values };
}

/**
 * A model needs an output for each class, so no label is withheld as rare. A label that only test rows have is listed
 * with a count of 0.
 */
function computeLabelStatistics({ train, test, validation }: Dataset, options: StatisticsOptions): ColumnStatistics {
  const task = options.labels ? 'classification' : options.task;
  const allLabels = train.labels.concat(test?.labels ?? [], validation?.labels ?? []);
  if (allLabels.every((label) => label === '')) return emptyColumnStatistics();
  const { labelSets, censoredLabels } = findObjective(options) ?? {};
  if (censoredLabels) return { ...emptyColumnStatistics(), ...computeMoments(train.labels, censoredLabels.readTime) };
  const classes = labelSets?.listReportedClasses(train, allLabels, options);
  if (classes) return computeLabelSetStatistics(train, classes, options);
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
  checkLabelsMayLeave(train, [...counts.keys()], options);
  return { ...statistics, values: sortByFrequency(counts) };
}

/** One client's statistics, of its training rows. */
export function computeStatistics(data: Dataset, options: StatisticsOptions): ClientStatistics {
  const { train } = data;
  if (train.kind !== 'table' && (options.window || options.time))
    throw inputError(`data.${options.window ? 'window' : 'time'} needs a table, and ${train.source} is not one.`);
  const statistics = { rows: train.labels.length, labels: computeLabelStatistics(data, options), columns: [] };
  if (train.kind !== 'table') return { ...extractLayout(train), statistics };
  const leftOut = listIdentifierColumns(train, options);
  const withheld = new Set(leftOut.map(({ name }) => name));
  const typeOf = createTypeLookup(options);
  const columns = train.columns.map((column) =>
    withheld.has(column.name)
      ? emptyColumnStatistics()
      : computeColumnStatistics(column, train, options, typeOf(column.name)),
  );
  return { ...extractLayout(train), ...(leftOut.length > 0 && { leftOut }), statistics: { ...statistics, columns } };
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

/** A client's statistics for the given columns. Every value of one that it lacks is missing. */
export function reorderColumns(
  names: readonly string[],
  { columns = [], statistics }: ClientStatistics,
): DataStatistics {
  const byColumn = new Map(columns.map((name, i) => [normalizeColumnName(name), statistics.columns[i]]));
  return {
    ...statistics,
    columns: names.map((name) => byColumn.get(normalizeColumnName(name)) ?? emptyColumnStatistics()),
  };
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

/** The statistics of all the clients' rows together, for the columns that they all have. */
export function mergeStatistics(clients: readonly ClientStatistics[]): ClientStatistics {
  const layout = mergeLayouts(clients);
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
