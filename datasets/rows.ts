import { range } from '../shared/math.js';
import type { SeededRandom } from '../shared/random/seeded.js';
import type { LabelledRows } from './labelled-rows.js';
import type { RankingDataset } from './ranking/dataset.js';
import type { TableRows } from './tables/table-rows.js';
import type { TextRows } from './text-records.js';

export const dataKinds = ['image', 'table', 'text'] as const;

/** Examples that are ready for a model as they are. */
export interface DenseRows extends LabelledRows {
  readonly kind: 'image' | 'text';
  /** The shape of one example. */
  readonly shape: readonly number[];
  /** Of each row, if it is a file of its own and is to be predicted. */
  readonly files?: readonly string[];
  /** Writes one example's features into `target`, which is zeroed, from `offset` on. */
  write(row: number, target: Float32Array, offset: number): void;
}

/** Labelled examples as a reader found them, before the sites have agreed on a schema. */
export type Rows = DenseRows | TableRows;

export type AnyRows = Rows | TextRows | RankingDataset;

export interface Dataset<R extends AnyRows = Rows> {
  readonly train: R;
  readonly test?: R;
}

/** A view of some rows. No features are copied. */
export function subsetRows<R extends AnyRows>(rows: R, indices: readonly number[]): R {
  const { labels, groups } = rows;
  return {
    ...rows,
    labels: indices.map((row) => labels[row]),
    groups: groups && indices.map((row) => groups[row]),
    ...('records' in rows
      ? { records: indices.map((row) => rows.records[row]) }
      : rows.kind === 'table'
        ? { origins: indices.map((row) => rows.origins[row]) }
        : { write: (row: number, target: Float32Array, offset: number) => rows.write(indices[row], target, offset) }),
  };
}

/** Sets a random share aside for testing, unless the data came with a test split. At least one row stays for training. */
export function holdOut<R extends AnyRows>(data: Dataset<R>, fraction: number, random: SeededRandom): Dataset<R> {
  const size = data.train.labels.length;
  const count = Math.min(Math.round(size * fraction), size - 1);
  // A ranking model's records carry their own splits.
  if (data.test || count === 0 || data.train.kind === 'ranking') return data;
  const order = random.shuffled(range(size));
  return { train: subsetRows(data.train, order.slice(count)), test: subsetRows(data.train, order.slice(0, count)) };
}
