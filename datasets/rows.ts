import { range } from '../shared/math.js';
import type { SeededRandom } from '../shared/random/seeded.js';
import type { RankingDataset } from './ranking/dataset.js';
import type { LabelledRows } from './rows-interface.js';
import type { TableRows } from './tables/table-types.js';
import type { TextRows } from './text-records.js';

export const dataKinds = ['image', 'table', 'text'] as const;

/** Examples that are ready for a model as they are. */
export interface DenseRows extends LabelledRows {
  readonly kind: 'image' | 'text';
  /** The shape of one example. */
  readonly shape: readonly number[];
  /** Of each row, if it is a file of its own and is to be predicted. */
  readonly files?: readonly string[];
  /** The largest whole number in images of over 8 bits, before scaling. It is never sent. */
  readonly largestSample?: number;
  /** The column that the labels came from, if a table lists the images. */
  readonly label?: string;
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

/** Rows keep their features in one of three ways: as indices into a table, behind a writer, or as records. */
function subsetFeatures(rows: AnyRows, indices: readonly number[]) {
  switch (rows.kind) {
    case 'table':
      return { origins: indices.map((row) => rows.origins[row]) };
    case 'image':
    case 'text':
      return { write: (row: number, target: Float32Array, offset: number) => rows.write(indices[row], target, offset) };
    default:
      return { records: indices.map((row) => rows.records[row]) };
  }
}

/** A view of some rows. No features are copied. */
export function subsetRows<R extends AnyRows>(rows: R, indices: readonly number[]): R {
  const { labels, groups } = rows;
  return {
    ...rows,
    labels: indices.map((row) => labels[row]),
    groups: groups && indices.map((row) => groups[row]),
    ...subsetFeatures(rows, indices),
  };
}

/** Sets a random share aside for testing, unless the data came with a test split. At least one row stays for training. */
export function holdOut<R extends AnyRows>(data: Dataset<R>, fraction: number, random: SeededRandom): Dataset<R> {
  const size = data.train.labels.length;
  const count = Math.min(Math.round(size * fraction), size - 1);
  if (data.test || count === 0) return data;
  const order = random.shuffled(range(size));
  return { train: subsetRows(data.train, order.slice(count)), test: subsetRows(data.train, order.slice(0, count)) };
}
