import {
  commonestFirst,
  type Described,
  inOrderOf,
  type Layout,
  MAX_CATEGORIES,
  MAX_CATEGORY_BYTES,
  MAX_CLASSES,
  type Tally,
} from '../../datasets/statistics.js';
import { nameKey } from '../../datasets/tables/cells.js';
import { inputError } from '../../shared/errors.js';
import { refuse, tensors } from '../../shared/fields.js';
import { byName } from '../../shared/records.js';
import { int32, type Tensors } from '../../shared/tensor.js';
import type { SecureOptions } from '../aggregation/options.js';
import { Route } from '../aggregation/route.js';
import type { Job } from '../job.js';
import { fromLimbs, LIMB_BITS, limbsIn, MAX_SUMMANDS, toLimbs } from './limbs.js';
import { CELL, cellsFor, countsIn, tableOf } from './lookup-table.js';

/** It is asked in round 1, before the method's tasks and with a turn that none of them can have. */
export const SURVEY = { task: 'statistics', round: 1, turn: 2 ** 32 - 1 } as const;

/** Different categories and labels, over all columns and sites. */
const MAX_VALUES = 5000;

/** A sum is a whole multiple of 2^-FRACTION_BITS, and a sum of squares of the square of that. Both hold any float32. */
const FRACTION_BITS = 192;
const MOMENTS = { rows: 4, numbers: 4, strings: 4, words: 4, sum: 24, squares: 44 };
type Moments = Record<keyof typeof MOMENTS, bigint>;

const fixed = (value: number) => BigInt(Math.round(value * 2 ** FRACTION_BITS));

function momentsOf({ numbers, strings, words, mean, deviation }: Tally, rows: number): Moments {
  const count = BigInt(numbers);
  return {
    ...{ rows: BigInt(rows), numbers: count, strings: BigInt(strings), words: BigInt(words) },
    sum: count * fixed(mean),
    squares: count * (fixed(mean) ** 2n + fixed(deviation) ** 2n),
  };
}

function tallyOf({ numbers, strings, words, sum, squares }: Moments, values: Tally['values']): Tally {
  const scale = (Number(numbers) || 1) * 2 ** FRACTION_BITS;
  return {
    ...{ numbers: Number(numbers), strings: Number(strings), words: Number(words), values },
    mean: Number(sum) / scale,
    deviation: Math.sqrt(Math.max(0, Number(numbers * squares - sum ** 2n))) / scale,
  };
}

/** The sites' statistics as one secure sum, from which the server gets what `pool` would give and no site's own. */
export class Survey {
  readonly route: Route;
  /** In an order that every site arrives at by itself. */
  readonly #columns: string[];
  readonly #cells: number;

  constructor(
    job: Job,
    private readonly layout: Layout,
  ) {
    this.#columns = (layout.columns ?? []).toSorted((a, b) => byName(nameKey(a), nameKey(b)));
    this.#cells = cellsFor(Math.min(MAX_VALUES, MAX_CLASSES + MAX_CATEGORIES * this.#columns.length));
    const limbs = (count: number) => ({ dtype: 'int32', shape: [count] }) as const;
    const reply = {
      sums: tensors({
        moments: limbs((1 + this.#columns.length) * limbsIn(MOMENTS)),
        values: limbs(this.#cells * limbsIn(CELL)),
      }),
    };
    const threats = job.privacy.secureAggregation as SecureOptions;
    const secureAggregation = { ...threats, range: 2 ** LIMB_BITS, maxWeight: 1, resolution: 1 };
    const terms = { ...job, privacy: { secureAggregation }, clients: { count: MAX_SUMMANDS } };
    this.route = new Route(terms, { name: SURVEY.task, request: {}, reply });
  }

  /** A site's side. */
  encode(own: Described): { sums: Tensors } {
    const { rows, labels, columns } = inOrderOf(this.#columns, own);
    if (labels.values.some(([label]) => new TextEncoder().encode(label).length > MAX_CATEGORY_BYTES))
      throw refuse(`under secure aggregation a label may have ${MAX_CATEGORY_BYTES} bytes at most`);
    const tallies = [labels, ...columns];
    const counts = tallies.flatMap(({ values }, i) =>
      values.map(([value, count]) => [`${i}:${value}`, count] as const),
    );
    const moments = tallies.map((tally) => momentsOf(tally, rows));
    return {
      sums: { moments: int32(toLimbs(moments, MOMENTS)), values: int32(toLimbs(tableOf(counts, this.#cells), CELL)) },
    };
  }

  /** The server's side. */
  decode(sums: Tensors): Described {
    const counts = countsIn(fromLimbs(sums.values.data, CELL));
    if (!counts) {
      throw inputError(
        'The sites have more different categories than a secure sum has room for. Raise data.minCount, or list some columns in data.ignore.',
      );
    }
    const moments = fromLimbs(sums.moments.data, MOMENTS);
    const values = moments.map((): Tally['values'] => []);
    for (const [key, count] of commonestFirst(counts))
      values[Number.parseInt(key, 10)]?.push([key.slice(key.indexOf(':') + 1), count]);
    const [labels, ...columns] = moments.map((each, i) => tallyOf(each, values[i]));
    const sorted = {
      ...this.layout,
      columns: this.#columns,
      statistics: { rows: Number(moments[0].rows), labels, columns },
    };
    return { ...this.layout, statistics: inOrderOf(this.layout.columns ?? [], sorted) };
  }
}
