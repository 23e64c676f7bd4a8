import { total } from '../shared/math.js';
import type { LeftOutColumn } from './layouts.js';
import { getObjective } from './objectives/index.js';
import { type DataSchema, encodedFeatureWidth, type FeatureSpec } from './schema.js';
import { type ClientStatistics, type ColumnStatistics, mergeSpellings } from './statistics.js';
import { normalizeColumnName } from './tables/cells.js';

export interface ColumnSummary {
  readonly name: string;
  readonly type: FeatureSpec['type'] | 'unused';
  readonly missing: number;
  readonly mean?: number;
  readonly deviation?: number;
  /** Each value's number of rows, counting only the clients at which it is not rare. */
  readonly values?: Readonly<Record<string, number>>;
  /** The number of rows whose value was rare at their client, and so not reported. */
  readonly withheld?: number;
  /** What a column looks like, if the sites have withheld it as an identifier. */
  readonly reason?: LeftOutColumn['reason'];
  /** The first of the model's inputs that it fills, and how many. */
  readonly input?: number;
  readonly inputs?: number;
}

function summarizeColumn(
  name: string,
  type: ColumnSummary['type'],
  statistics: ColumnStatistics,
  rows: number,
): ColumnSummary {
  const { numbers, strings, mean, deviation, values } = statistics;
  const base = { name, type, missing: rows - numbers - strings };
  if (type === 'number' || type === 'date') return { ...base, mean, deviation };
  const reported = type === 'category' ? values.filter(([, count]) => count > 0) : [];
  return {
    ...base,
    values: Object.fromEntries(reported),
    withheld: numbers + strings - total(reported.map(([, count]) => count)),
  };
}

/** Pooled statistics, with each column's type and inputs under the schema. */
export function summarizeData(
  { kind, label = 'label', columns = [], leftOut, statistics }: ClientStatistics,
  schema: DataSchema,
) {
  const { rows, labels } = statistics;
  const inputSlots = new Map<string, Pick<ColumnSummary, 'type' | 'input' | 'inputs'>>();
  let input = 0;
  for (const feature of schema.columns ?? []) {
    inputSlots.set(feature.name, { type: feature.type, input, inputs: encodedFeatureWidth(feature) });
    input += encodedFeatureWidth(feature);
  }
  const ignoringCase = new Set(
    schema.columns?.filter((feature) => feature.type === 'category' && feature.ignoreCase).map(({ name }) => name),
  );
  const reasons = new Map(leftOut?.map(({ name, reason }) => [normalizeColumnName(name), reason]));
  const summarizeFeature = (name: string, column: ColumnStatistics): ColumnSummary => {
    const reason = reasons.get(normalizeColumnName(name));
    if (reason) return { name, type: 'unused', missing: 0, values: {}, withheld: rows, reason };
    const values = ignoringCase.has(name) ? mergeSpellings(column.values) : column.values;
    const slots = inputSlots.get(name);
    return { ...summarizeColumn(name, slots?.type ?? 'unused', { ...column, values }, rows), ...slots };
  };
  const labelled = schema.target || schema.classes.length > 0;
  const labelSummary = summarizeColumn(label, schema.target ? 'number' : 'category', labels, rows);
  // Where a row has any number of classes, their counts do not say how many rows had a rare one.
  const uncounted = getObjective(schema).labelSets && { withheld: undefined };
  return {
    kind,
    rows,
    shape: schema.shape,
    label: labelled ? { ...labelSummary, ...uncounted } : undefined,
    columns: columns.map((name, i) => summarizeFeature(name, statistics.columns[i])),
  };
}

export type DataSummary = ReturnType<typeof summarizeData>;
