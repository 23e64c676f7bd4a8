import { inputError } from '../shared/errors.js';
import { total } from '../shared/math.js';
import { memoize } from '../shared/memoize.js';
import { getObjective } from './objectives/index.js';
import type { EncodedLabels } from './objectives/objective.js';
import { type DenseRows, isWindowed, type Rows } from './rows.js';
import { type DataSchema, encodedFeatureWidth, type FeatureSpec, findSchemaMismatch } from './schema.js';
import { extractLayout } from './statistics.js';
import { normalizeCategory, normalizeColumnName } from './tables/cells.js';
import { DATE_PERIODS } from './tables/dates.js';
import type { TableColumn, TableRows } from './tables/table-types.js';
import { hashToBuckets, TEXT_NORM } from './word-hashing.js';

/** Rows in the federation's terms, ready for a model. */
export interface Examples extends Pick<DenseRows, 'shape' | 'write' | 'entities'>, EncodedLabels {
  readonly size: number;
  /** Only of a table with no windows. Call it through `readTable`. */
  readonly readRaw?: () => RawTable;
}

/** A table's values as its file has them, neither scaled nor one-hot encoded. NaN stands for a missing value. */
export interface RawTable {
  /**
   * One for each of the schema's `columns`: a number, a date's days since 1970, or a category's index in its `values`.
   * Any other category has the index after the last.
   */
  readonly columns: readonly Float64Array[];
  /** The labels as numbers. For classes, use the examples' own `labels`. */
  readonly labels: Float64Array;
  /** Whose each row is, if the job has `data.entity`. These must never leave the site. */
  readonly entities?: readonly string[];
}

/** The values that these examples were encoded from. They are kept for as long as the examples are. */
export const readTable = memoize(({ readRaw }: Examples): RawTable => {
  if (!readRaw) throw inputError('This method needs the rows of a table.');
  return readRaw();
});

type FeatureWriter = (sourceRow: number, target: Float32Array, offset: number) => void;

function createNumberWriter(
  { mean, deviation, flagged, clip = Infinity }: Extract<FeatureSpec, { flagged: boolean }>,
  { numberAt }: TableColumn,
): FeatureWriter {
  return (sourceRow, target, offset) => {
    const value = numberAt(sourceRow);
    if (!Number.isNaN(value)) target[offset] = Math.max(-clip, Math.min(clip, (value - mean) / deviation));
    else if (flagged) target[offset + 1] = 1;
  };
}

/** Gives NaN for a missing value. */
function createCategoryReader(
  { values, ignoreCase }: Extract<FeatureSpec, { type: 'category' }>,
  { textAt }: TableColumn,
) {
  const toKey = ignoreCase ? normalizeCategory : String;
  const categoryIndices = new Map(values.map((value, index) => [toKey(value), index]));
  return (sourceRow: number): number => {
    const value = textAt(sourceRow);
    return value === undefined ? Number.NaN : (categoryIndices.get(toKey(value)) ?? values.length);
  };
}

function createFeatureWriter(feature: FeatureSpec, column: TableColumn): FeatureWriter {
  const { numberAt, textAt } = column;
  switch (feature.type) {
    case 'number':
      return createNumberWriter(feature, column);
    case 'date': {
      const writeDays = createNumberWriter(feature, column);
      return (sourceRow, target, offset) => {
        writeDays(sourceRow, target, offset);
        const days = numberAt(sourceRow);
        if (Number.isNaN(days)) return;
        let next = offset + (feature.flagged ? 2 : 1);
        for (const period of DATE_PERIODS) {
          const angle = (2 * Math.PI * (days % period)) / period;
          target[next++] = Math.sin(angle);
          target[next++] = Math.cos(angle);
        }
      };
    }
    case 'category': {
      const readIndex = createCategoryReader(feature, column);
      return (sourceRow, target, offset) => {
        const index = readIndex(sourceRow);
        if (!Number.isNaN(index)) target[offset + index] = 1;
      };
    }
    case 'text':
      return (sourceRow, target, offset) => {
        const buckets = hashToBuckets(textAt(sourceRow) ?? '', feature.buckets);
        for (const bucket of buckets) target[offset + bucket] = TEXT_NORM / Math.sqrt(buckets.size);
      };
  }
}

/** The column of each feature. */
function matchColumns({ columns }: TableRows, features: readonly FeatureSpec[]): TableColumn[] {
  const columnsByName = new Map(columns.map((column) => [normalizeColumnName(column.name), column]));
  return features.map(({ name }) => columnsByName.get(normalizeColumnName(name)) as TableColumn);
}

function readRawTable(rows: TableRows, features: readonly FeatureSpec[]): RawTable {
  const columns = matchColumns(rows, features).map((column, i) => {
    const feature = features[i];
    const read = feature.type === 'category' ? createCategoryReader(feature, column) : column.numberAt;
    return Float64Array.from(rows.origins, (sourceRow) => read(sourceRow));
  });
  const labels = Float64Array.from(rows.labels, (label) => (label ? Number(label) : Number.NaN));
  return { columns, labels, entities: rows.entities };
}

function createTableWriter(rows: TableRows, features: readonly FeatureSpec[]): Examples['write'] {
  const { origins, windows, placeOf } = rows;
  const columns = matchColumns(rows, features);
  const listSourceRows = () => (windows ? origins.flatMap((origin) => [...windows.listSteps(origin)]) : origins);
  const writers = features.map((feature, i) => {
    const column = columns[i];
    const isNonNumeric = (sourceRow: number) =>
      Number.isNaN(column.numberAt(sourceRow)) && column.textAt(sourceRow) !== undefined;
    const invalidRow = 'flagged' in feature && !column.numeric ? listSourceRows().find(isNonNumeric) : undefined;
    if (invalidRow === undefined) return createFeatureWriter(feature, column);
    throw inputError(
      `${placeOf(invalidRow)}, column "${column.name}": "${column.textAt(invalidRow)}" is not a ${feature.type}, and the model takes one here.`,
    );
  });
  const widths = features.map(encodedFeatureWidth);
  const writeRow: FeatureWriter = (sourceRow, target, start) => {
    for (let i = 0, offset = start; i < writers.length; offset += widths[i++]) writers[i](sourceRow, target, offset);
  };
  if (!windows) return (row, target, start) => writeRow(origins[row], target, start);
  const stepWidth = total(widths);
  return (row, target, start) => {
    for (const [step, sourceRow] of windows.listSteps(origins[row]).entries())
      writeRow(sourceRow, target, start + step * stepWidth);
  };
}

/** The check throws an error that starts with `where`, for a label that does not fit. An empty one, as of a row to predict, fits. */
export function createLabelCheck(schema: DataSchema): (label: string, where: () => string) => void {
  const findProblem = getObjective(schema).createLabelCheck(schema);
  return (label, where) => {
    const problem = label !== '' && findProblem(label);
    if (problem) throw inputError(`${where()} does not fit this run: ${problem}.`);
  };
}

/** A job that starts from a trained model keeps that model's schema, whatever its own `data.window` says. */
function findWindowMismatch(rows: Rows, { reading }: DataSchema): string | undefined {
  const length = isWindowed(rows) ? rows.windows.listSteps(rows.origins[0]).length : undefined;
  if (length === reading?.window?.length || rows.labels.length === 0) return undefined;
  const needed = reading?.window ? `windows of ${reading.window.length} steps` : 'single rows';
  return `the model takes ${needed}, and data.window must say the same`;
}

/** Throws unless the rows fit the schema. */
export function encodeRows(rows: Rows, schema: DataSchema): Examples {
  const problem = findSchemaMismatch(extractLayout(rows), schema) ?? findWindowMismatch(rows, schema);
  if (problem) throw inputError(`${rows.source} does not fit this run: ${problem}.`);
  const checkLabel = createLabelCheck(schema);
  for (const [row, label] of rows.labels.entries())
    checkLabel(label, () => (rows.kind === 'table' ? rows.placeOf(rows.origins[row]) : rows.source));
  const objective = getObjective(schema);
  return {
    size: rows.labels.length,
    shape: schema.shape,
    objective: objective.name,
    ...(rows.entities && { entities: rows.entities }),
    ...objective.encodeLabels(rows, schema),
    write: rows.kind === 'table' ? createTableWriter(rows, schema.columns ?? []) : rows.write,
    ...(rows.kind === 'table' && !rows.windows && { readRaw: () => readRawTable(rows, schema.columns ?? []) }),
  };
}
