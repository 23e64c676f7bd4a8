import { total } from '../shared/records.js';
import { type DataSchema, type Feature, widthOf } from './schema.js';
import type { Described, Tally } from './statistics.js';

export interface ColumnSummary {
  readonly name: string;
  readonly type: Feature['type'] | 'unused';
  readonly missing: number;
  readonly mean?: number;
  readonly deviation?: number;
  /** The rows of each value, from the sites at which it is common. */
  readonly values?: Readonly<Record<string, number>>;
  /** Rows whose value no site told. */
  readonly withheld?: number;
  /** The first of the model's inputs that it fills, and how many. */
  readonly input?: number;
  readonly inputs?: number;
}

function summaryOf(name: string, type: ColumnSummary['type'], tally: Tally, rows: number): ColumnSummary {
  const { numbers, strings, mean, deviation, values } = tally;
  const about = { name, type, missing: rows - numbers - strings };
  if (type === 'number') return { ...about, mean, deviation };
  const told = type === 'category' ? values.filter(([, each]) => each > 0) : [];
  return {
    ...about,
    values: Object.fromEntries(told),
    withheld: numbers + strings - total(told.map(([, each]) => each)),
  };
}

/** Pooled statistics, with what the schema makes of them. */
export function summarise({ kind, label = 'label', columns = [], statistics }: Described, schema: DataSchema) {
  const { rows, labels } = statistics;
  const placed = new Map<string, Pick<ColumnSummary, 'type' | 'input' | 'inputs'>>();
  let input = 0;
  for (const feature of schema.columns ?? []) {
    placed.set(feature.name, { type: feature.type, input, inputs: widthOf(feature) });
    input += widthOf(feature);
  }
  const labelled = schema.target || schema.classes.length > 0;
  return {
    kind,
    rows,
    shape: schema.shape,
    label: labelled ? summaryOf(label, schema.target ? 'number' : 'category', labels, rows) : undefined,
    columns: columns.map((name, i) => ({
      ...summaryOf(name, placed.get(name)?.type ?? 'unused', statistics.columns[i], rows),
      ...placed.get(name),
    })),
  };
}

export type Summary = ReturnType<typeof summarise>;
