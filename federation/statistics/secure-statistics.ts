import * as z from 'zod';
import type { DataLayout } from '../../datasets/layouts.js';
import {
  type ClientStatistics,
  type ColumnStatistics,
  MAX_CATEGORIES,
  MAX_CATEGORY_BYTES,
  MAX_CLASSES,
  reorderColumns,
  sortByFrequency,
} from '../../datasets/statistics.js';
import { normalizeColumnName } from '../../datasets/tables/cells.js';
import { numberedNames } from '../../datasets/tables/column-roles.js';
import { murmur3 } from '../../datasets/word-hashing.js';
import { inputError } from '../../shared/errors.js';
import { compareNames } from '../../shared/objects.js';
import { int32, type Tensors } from '../../shared/tensor/tensor.js';
import type { SecureAggregationOptions } from '../aggregation/options.js';
import { ReplyPipeline } from '../aggregation/reply-pipeline.js';
import { type Fields, type FieldValues, records, refuse, tensors } from '../fields.js';
import type { Job } from '../job.js';
import { decodeRequest } from '../wire.js';
import { buildLookupTable, CELL_WIDTHS, countCells, decodeLookupTable } from './bloom-lookup-table.js';
import { countWords, fromMultiword, MAX_SUMMANDS, toMultiword, WORD_BITS } from './multiword-integers.js';

/** It is asked in round 1, before the method's tasks and with a turn that none of them can have. */
export const STATISTICS_TASK = { task: 'statistics', round: 1, turn: 2 ** 32 - 1 } as const;

/**
 * If the sites' columns differ, the request lists those to sum, and the task's name has their number and a hash of them.
 * Later stages of the sum carry only the name, and a client that has restarted must know the vector's length from it.
 */
const SHARED_COLUMNS_TASK = /^statistics-(\d+)-\d+$/;
const SHARED_COLUMNS_REQUEST = { columns: records(z.array(z.string())) };

/** Different categories and labels, over all columns and sites. */
const MAX_DISTINCT_VALUES = 5000;

/** A sum is a whole multiple of 2^-FRACTION_BITS, and a sum of squares of the square of that. Both hold any float32. */
const FRACTION_BITS = 192;
const MOMENT_WIDTHS = { rows: 4, numbers: 4, strings: 4, words: 4, sum: 24, squares: 44 };
type Moments = Record<keyof typeof MOMENT_WIDTHS, bigint>;

const toFixedPoint = (value: number) => BigInt(Math.round(value * 2 ** FRACTION_BITS));

function toMoments({ numbers, strings, words, mean, deviation }: ColumnStatistics, rows: number): Moments {
  const count = BigInt(numbers);
  return {
    rows: BigInt(rows),
    numbers: count,
    strings: BigInt(strings),
    words: BigInt(words),
    sum: count * toFixedPoint(mean),
    squares: count * (toFixedPoint(mean) ** 2n + toFixedPoint(deviation) ** 2n),
  };
}

function fromMoments(
  { numbers, strings, words, sum, squares }: Moments,
  values: ColumnStatistics['values'],
): ColumnStatistics {
  const scale = (Number(numbers) || 1) * 2 ** FRACTION_BITS;
  return {
    numbers: Number(numbers),
    strings: Number(strings),
    words: Number(words),
    values,
    mean: Number(sum) / scale,
    deviation: Math.sqrt(Math.max(0, Number(numbers * squares - sum ** 2n))) / scale,
  };
}

/** The sites' statistics as one secure sum, from which the server gets what `mergeStatistics` would give, and no one site's. */
export class SecureStatistics {
  readonly pipeline: ReplyPipeline;
  /** In an order that every site arrives at by itself. */
  readonly #columns: string[];
  readonly #cellCount: number;

  constructor(
    job: Job,
    private readonly layout: DataLayout,
  ) {
    this.#columns = (layout.columns ?? []).toSorted((a, b) =>
      compareNames(normalizeColumnName(a), normalizeColumnName(b)),
    );
    this.#cellCount = countCells(Math.min(MAX_DISTINCT_VALUES, MAX_CLASSES + MAX_CATEGORIES * this.#columns.length));
    const wordSpec = (count: number) => ({ dtype: 'int32', shape: [count] }) as const;
    const reply = {
      sums: tensors({
        moments: wordSpec((1 + this.#columns.length) * countWords(MOMENT_WIDTHS)),
        values: wordSpec(this.#cellCount * countWords(CELL_WIDTHS)),
      }),
    };
    const secureOptions = job.privacy.secureAggregation as SecureAggregationOptions;
    const secureAggregation = { ...secureOptions, range: 2 ** WORD_BITS, maxWeight: 1, resolution: 1 };
    const statisticsJob = { ...job, privacy: { secureAggregation }, clients: { count: MAX_SUMMANDS } };
    this.pipeline = new ReplyPipeline(statisticsJob, { name: STATISTICS_TASK.task, request: {}, reply });
  }

  /**
   * On a site: the sum that a task of this name is part of, or nothing if it is no sum of statistics. Only the first
   * assignment has a `request`. With none, the result is good for its pipeline alone.
   */
  static forTask(job: Job, local: DataLayout, task: string, request?: Uint8Array): SecureStatistics | undefined {
    if (task === STATISTICS_TASK.task) return new SecureStatistics(job, local);
    const count = Number(SHARED_COLUMNS_TASK.exec(task)?.[1]);
    if (!(count <= (local.columns?.length ?? 0))) return undefined;
    const columns = request ? decodeRequest(SHARED_COLUMNS_REQUEST, request).columns : numberedNames('x', count);
    return columns.length === count ? new SecureStatistics(job, { ...local, columns }) : undefined;
  }

  /** On the server: what to ask of the sites. */
  buildRequest(columnsDiffer: boolean): { task: string; fields: Fields; values: FieldValues<Fields> } {
    if (!columnsDiffer) return { task: STATISTICS_TASK.task, fields: {}, values: {} };
    const columns = this.#columns.map(normalizeColumnName);
    const task = `statistics-${columns.length}-${murmur3(new TextEncoder().encode(JSON.stringify(columns)))}`;
    return { task, fields: SHARED_COLUMNS_REQUEST, values: { columns } };
  }

  /** On a site: encodes its statistics as integers that can be summed. */
  encode(clientStatistics: ClientStatistics): { sums: Tensors } {
    const { rows, labels, columns } = reorderColumns(this.#columns, clientStatistics);
    if (labels.values.some(([label]) => new TextEncoder().encode(label).length > MAX_CATEGORY_BYTES))
      throw refuse(`under secure aggregation a label may have ${MAX_CATEGORY_BYTES} bytes at most`);
    const allColumns = [labels, ...columns];
    const counts = allColumns.flatMap(({ values }, i) =>
      values.map(([value, count]) => [`${i}:${value}`, count] as const),
    );
    const moments = allColumns.map((column) => toMoments(column, rows));
    return {
      sums: {
        moments: int32(toMultiword(moments, MOMENT_WIDTHS)),
        values: int32(toMultiword(buildLookupTable(counts, this.#cellCount), CELL_WIDTHS)),
      },
    };
  }

  /** On the server: decodes the sum over all sites. */
  decode(sums: Tensors): ClientStatistics {
    const counts = decodeLookupTable(fromMultiword(sums.values.data, CELL_WIDTHS));
    if (!counts) {
      throw inputError(
        'The sites have more different categories than a secure sum has room for. Raise data.minCount, or list some columns in data.ignore.',
      );
    }
    const moments = fromMultiword(sums.moments.data, MOMENT_WIDTHS);
    const values = moments.map((): ColumnStatistics['values'] => []);
    for (const [key, count] of sortByFrequency(counts))
      values[Number.parseInt(key, 10)]?.push([key.slice(key.indexOf(':') + 1), count]);
    const [labels, ...columns] = moments.map((columnMoments, i) => fromMoments(columnMoments, values[i]));
    const sorted = {
      ...this.layout,
      columns: this.#columns,
      statistics: { rows: Number(moments[0].rows), labels, columns },
    };
    return { ...this.layout, statistics: reorderColumns(this.layout.columns ?? [], sorted) };
  }
}
