import { inputError } from '../shared/errors.js';
import type { Column, Dense, Rows, Table } from './rows.js';
import { type DataSchema, type Feature, mismatch, unknownLabel, widthOf } from './schema.js';
import { layoutOf } from './statistics.js';
import { labelKey, nameKey } from './tables/cells.js';
import { bucketsOf, TEXT_NORM } from './words.js';

/** Rows in the federation's terms, ready for a model. */
export interface Examples extends Pick<Dense, 'shape' | 'write'> {
  readonly size: number;
  /** Each row's index into the schema's classes or, in regression, its scaled label. */
  readonly labels: Int32Array | Float32Array;
  /** Only in regression: how much of the label an output of 1 stands for. */
  readonly unit?: number;
}

type Write = (origin: number, target: Float32Array, offset: number) => void;

function writerOf(feature: Feature, { numberAt, textAt }: Column): Write {
  switch (feature.type) {
    case 'number': {
      const { mean, deviation, flagged } = feature;
      return (origin, target, offset) => {
        const value = numberAt(origin);
        if (!Number.isNaN(value)) target[offset] = (value - mean) / deviation;
        else if (flagged) target[offset + 1] = 1;
      };
    }
    case 'category': {
      const places = new Map(feature.values.map((value, place) => [value, place]));
      return (origin, target, offset) => {
        const value = textAt(origin);
        if (value !== undefined) target[offset + (places.get(value) ?? places.size)] = 1;
      };
    }
    case 'text':
      return (origin, target, offset) => {
        const buckets = bucketsOf(textAt(origin) ?? '', feature.buckets);
        for (const bucket of buckets) target[offset + bucket] = TEXT_NORM / Math.sqrt(buckets.size);
      };
  }
}

function tableWriter({ columns, origins, placeOf }: Table, features: readonly Feature[]): Examples['write'] {
  const own = new Map(columns.map((column) => [nameKey(column.name), column]));
  const writers = features.map((feature) => {
    const column = own.get(nameKey(feature.name)) as Column;
    const isWord = (origin: number) => Number.isNaN(column.numberAt(origin)) && column.textAt(origin) !== undefined;
    const odd = feature.type === 'number' && !column.numeric ? origins.find(isWord) : undefined;
    if (odd === undefined) return writerOf(feature, column);
    throw inputError(
      `${placeOf(odd)}, column "${column.name}": "${column.textAt(odd)}" is not a number, and the model takes one here.`,
    );
  });
  const widths = features.map(widthOf);
  return (row, target, start) => {
    for (let i = 0, offset = start; i < writers.length; offset += widths[i++]) writers[i](origins[row], target, offset);
  };
}

/** Gives a label as the model learns it, or throws with what `where` says. */
export function labelEncoder(schema: DataSchema): (label: string, where: () => string) => number {
  const { classes, target } = schema;
  const indexOf = new Map(classes.map((label, index) => [labelKey(label), index]));
  return (label, where) => {
    if (label === '') return 0;
    const value = target ? (Number(label) - target.mean) / target.deviation : indexOf.get(labelKey(label));
    if (value !== undefined && Number.isFinite(value)) return value;
    const problem = target ? `its label "${label}" is not a number` : unknownLabel(label, schema);
    throw inputError(`${where()} does not fit this run: ${problem}.`);
  };
}

/** Throws unless the rows fit the schema. An empty label, as of a row to predict, fits any. */
export function conform(rows: Rows, schema: DataSchema): Examples {
  const problem = mismatch(layoutOf(rows), schema);
  if (problem) throw inputError(`${rows.source} does not fit this run: ${problem}.`);
  const encode = labelEncoder(schema);
  const labels = rows.labels.map((label, row) =>
    encode(label, () => (rows.kind === 'table' ? rows.placeOf(rows.origins[row]) : rows.source)),
  );
  return {
    size: labels.length,
    shape: schema.shape,
    labels: schema.target ? Float32Array.from(labels) : Int32Array.from(labels),
    unit: schema.target?.deviation,
    write: rows.kind === 'table' ? tableWriter(rows, schema.columns ?? []) : rows.write,
  };
}
