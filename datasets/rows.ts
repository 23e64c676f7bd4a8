import { range } from '../shared/math.js';
import type { SeededRandom } from '../shared/random/seeded.js';
import type { RunLengthMask } from './masks.js';
import type { RankingDataset } from './ranking/dataset.js';
import type { LabelledRows } from './rows-interface.js';
import type { TableRows, TimeWindows } from './tables/table-types.js';
import { splitByTime } from './tables/windows.js';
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
  /** In segmentation, each image's mask. Its label then lists the classes that occur in that. */
  readonly masks?: readonly RunLengthMask[];
  /** Writes one example's features into `target`, which is zeroed, from `offset` on. */
  write(row: number, target: Float32Array, offset: number): void;
}

/** Labelled examples as a reader found them, before the sites have agreed on a schema. */
export type Rows = DenseRows | TableRows;

export type AnyRows = Rows | TextRows | RankingDataset;

export interface Dataset<R extends AnyRows = Rows> {
  readonly train: R;
  readonly test?: R;
  /** Training rows that are set aside to choose the best round. */
  readonly validation?: R;
}

export const isWindowed = (rows: AnyRows): rows is TableRows & { windows: TimeWindows } =>
  rows.kind === 'table' && rows.windows !== undefined;

/** Rows keep their features in one of three ways: as indices into a table, behind a writer, or as records. */
function subsetFeatures(rows: AnyRows, indices: readonly number[]) {
  switch (rows.kind) {
    case 'table':
      return { origins: indices.map((row) => rows.origins[row]) };
    case 'image':
    case 'text':
      return {
        write: (row: number, target: Float32Array, offset: number) => rows.write(indices[row], target, offset),
        ...(rows.masks && { masks: indices.map((row) => rows.masks?.[row]) }),
      };
    default:
      return { records: indices.map((row) => rows.records[row]) };
  }
}

/** A view of some rows. No features are copied. */
export function subsetRows<R extends AnyRows>(rows: R, indices: readonly number[]): R {
  const { labels, groups, entities } = rows;
  return {
    ...rows,
    labels: indices.map((row) => labels[row]),
    groups: groups && indices.map((row) => groups[row]),
    ...(entities && { entities: indices.map((row) => entities[row]) }),
    ...subsetFeatures(rows, indices),
  };
}

/** The row numbers of each entity, in the order in which the entities first appear. */
export function groupRowsByEntity(entities: readonly string[]): number[][] {
  const groups = new Map<string, number[]>();
  for (const [row, entity] of entities.entries()) {
    const rows = groups.get(entity);
    if (rows) rows.push(row);
    else groups.set(entity, [row]);
  }
  return [...groups.values()];
}

/** Splits rows by a test of each one's number. */
export function splitRowsBy<R extends AnyRows>(rows: R, isTest: (row: number) => boolean): Dataset<R> {
  const all = range(rows.labels.length);
  const test = all.filter(isTest);
  const train = all.filter((row) => !isTest(row));
  return { train: subsetRows(rows, train), test: test.length > 0 ? subsetRows(rows, test) : undefined };
}

/** Takes whole entities until they have `count` rows. At least one entity stays for training. */
function drawEntityRows(entities: readonly string[], count: number, random: SeededRandom): Set<number> {
  const drawn = new Set<number>();
  for (const rows of random.shuffled(groupRowsByEntity(entities)).slice(1)) {
    if (drawn.size >= count) break;
    for (const row of rows) drawn.add(row);
  }
  return drawn;
}

/**
 * Sets a random share aside for testing, unless the data came with a test split. At least one row stays for training,
 * and an entity's rows stay together. Of windows over a time series, it takes the latest.
 */
export function holdOut<R extends AnyRows>(data: Dataset<R>, fraction: number, random: SeededRandom): Dataset<R> {
  const { labels, entities } = data.train;
  const size = labels.length;
  const count = Math.min(Math.round(size * fraction), size - 1);
  if (data.test || count === 0) return data;
  if (isWindowed(data.train)) {
    const split = splitByTime(data.train.origins, data.train.windows, count);
    return split ? { train: subsetRows(data.train, split.train), test: subsetRows(data.train, split.test) } : data;
  }
  if (entities) {
    const testRows = drawEntityRows(entities, count, random);
    return splitRowsBy(data.train, (row) => testRows.has(row));
  }
  const order = random.shuffled(range(size));
  return { train: subsetRows(data.train, order.slice(count)), test: subsetRows(data.train, order.slice(0, count)) };
}
