import { inputError } from '../shared/errors.js';
import { getObjective } from './objectives/index.js';
import type { EncodedLabels } from './objectives/objective.js';
import type { DenseRows, Rows } from './rows.js';
import { type DataSchema, encodedFeatureWidth, type FeatureSpec, findSchemaMismatch } from './schema.js';
import { extractLayout } from './statistics.js';
import { normalizeCategory, normalizeColumnName } from './tables/cells.js';
import { DATE_PERIODS } from './tables/dates.js';
import type { TableColumn, TableRows } from './tables/table-types.js';
import { hashToBuckets, TEXT_NORM } from './word-hashing.js';

/** Rows in the federation's terms, ready for a model. */
export interface Examples extends Pick<DenseRows, 'shape' | 'write'>, EncodedLabels {
  readonly size: number;
}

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
      const toKey = feature.ignoreCase ? normalizeCategory : String;
      const categoryIndices = new Map(feature.values.map((value, index) => [toKey(value), index]));
      return (sourceRow, target, offset) => {
        const value = textAt(sourceRow);
        if (value !== undefined) target[offset + (categoryIndices.get(toKey(value)) ?? feature.values.length)] = 1;
      };
    }
    case 'text':
      return (sourceRow, target, offset) => {
        const buckets = hashToBuckets(textAt(sourceRow) ?? '', feature.buckets);
        for (const bucket of buckets) target[offset + bucket] = TEXT_NORM / Math.sqrt(buckets.size);
      };
  }
}

function createTableWriter(
  { columns, origins, placeOf }: TableRows,
  features: readonly FeatureSpec[],
): Examples['write'] {
  const columnsByName = new Map(columns.map((column) => [normalizeColumnName(column.name), column]));
  const writers = features.map((feature) => {
    const column = columnsByName.get(normalizeColumnName(feature.name)) as TableColumn;
    const isNonNumeric = (sourceRow: number) =>
      Number.isNaN(column.numberAt(sourceRow)) && column.textAt(sourceRow) !== undefined;
    const invalidRow = 'flagged' in feature && !column.numeric ? origins.find(isNonNumeric) : undefined;
    if (invalidRow === undefined) return createFeatureWriter(feature, column);
    throw inputError(
      `${placeOf(invalidRow)}, column "${column.name}": "${column.textAt(invalidRow)}" is not a ${feature.type}, and the model takes one here.`,
    );
  });
  const widths = features.map(encodedFeatureWidth);
  return (row, target, start) => {
    for (let i = 0, offset = start; i < writers.length; offset += widths[i++]) writers[i](origins[row], target, offset);
  };
}

/** The check throws an error that starts with `where`, for a label that does not fit. An empty one, as of a row to predict, fits. */
export function createLabelEncoder(schema: DataSchema): (label: string, where: () => string) => void {
  const findProblem = getObjective(schema).createLabelCheck(schema);
  return (label, where) => {
    const problem = label !== '' && findProblem(label);
    if (problem) throw inputError(`${where()} does not fit this run: ${problem}.`);
  };
}

/** Throws unless the rows fit the schema. */
export function encodeRows(rows: Rows, schema: DataSchema): Examples {
  const problem = findSchemaMismatch(extractLayout(rows), schema);
  if (problem) throw inputError(`${rows.source} does not fit this run: ${problem}.`);
  const checkLabel = createLabelEncoder(schema);
  for (const [row, label] of rows.labels.entries())
    checkLabel(label, () => (rows.kind === 'table' ? rows.placeOf(rows.origins[row]) : rows.source));
  const objective = getObjective(schema);
  return {
    size: rows.labels.length,
    shape: schema.shape,
    objective: objective.name,
    ...objective.encodeLabels(rows, schema),
    write: rows.kind === 'table' ? createTableWriter(rows, schema.columns ?? []) : rows.write,
  };
}
