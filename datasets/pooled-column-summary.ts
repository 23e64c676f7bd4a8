import { total } from '../shared/math.js';
import { type DataSchema, encodedFeatureWidth, type FeatureSpec } from './schema.js';
import type { ClientStatistics, ColumnStatistics } from './statistics.js';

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
  if (type === 'number') return { ...base, mean, deviation };
  const reported = type === 'category' ? values.filter(([, count]) => count > 0) : [];
  return {
    ...base,
    values: Object.fromEntries(reported),
    withheld: numbers + strings - total(reported.map(([, count]) => count)),
  };
}

/** Pooled statistics, with each column's type and inputs under the schema. */
export function summarizeData(
  { kind, label = 'label', columns = [], statistics }: ClientStatistics,
  schema: DataSchema,
) {
  const { rows, labels } = statistics;
  const inputSlots = new Map<string, Pick<ColumnSummary, 'type' | 'input' | 'inputs'>>();
  let input = 0;
  for (const feature of schema.columns ?? []) {
    inputSlots.set(feature.name, { type: feature.type, input, inputs: encodedFeatureWidth(feature) });
    input += encodedFeatureWidth(feature);
  }
  const labelled = schema.target || schema.classes.length > 0;
  return {
    kind,
    rows,
    shape: schema.shape,
    label: labelled ? summarizeColumn(label, schema.target ? 'number' : 'category', labels, rows) : undefined,
    columns: columns.map((name, i) => ({
      ...summarizeColumn(name, inputSlots.get(name)?.type ?? 'unused', statistics.columns[i], rows),
      ...inputSlots.get(name),
    })),
  };
}

export type DataSummary = ReturnType<typeof summarizeData>;
