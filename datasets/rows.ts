import type { SeededRandom } from '../shared/random.js';
import { range } from '../shared/records.js';
import type { Texts } from './texts.js';

export const dataKinds = ['image', 'table', 'text'] as const;

/** What it takes to split rows of any kind. */
export interface Labelled {
  /** Where they came from, for error messages. Never sent. */
  readonly source: string;
  readonly labels: readonly string[];
  /** The value of the column that a simulation splits by. */
  readonly groups?: readonly string[];
}

/** Labelled examples as a reader found them, before the sites have agreed on a schema. */
export interface Rows extends Labelled {
  readonly kind: (typeof dataKinds)[number];
  /** The shape of one example. */
  readonly shape: readonly number[];
  /** A table's feature columns, in the order in which `write` gives them. */
  readonly columns?: readonly string[];
  /** Writes one example's features into `target`, which is zeroed, from `offset` on. */
  write(row: number, target: Float32Array, offset: number): void;
}

export type AnyRows = Rows | Texts;

export interface Dataset<R extends AnyRows = Rows> {
  readonly train: R;
  readonly test?: R;
}

/** A view of some rows. No features are copied. */
export function select<R extends AnyRows>(rows: R, indices: readonly number[]): R {
  const { labels, groups } = rows;
  return {
    ...rows,
    labels: indices.map((row) => labels[row]),
    groups: groups && indices.map((row) => groups[row]),
    ...(rows.kind === 'language'
      ? { records: indices.map((row) => rows.records[row]) }
      : { write: (row: number, target: Float32Array, offset: number) => rows.write(indices[row], target, offset) }),
  };
}

/** Sets a random share aside for testing, unless the data came with a test split. At least one row stays for training. */
export function holdOut<R extends AnyRows>(data: Dataset<R>, fraction: number, random: SeededRandom): Dataset<R> {
  const size = data.train.labels.length;
  const count = Math.min(Math.round(size * fraction), size - 1);
  if (data.test || count === 0) return data;
  const order = random.shuffled(range(size));
  return { train: select(data.train, order.slice(count)), test: select(data.train, order.slice(0, count)) };
}
