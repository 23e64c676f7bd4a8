import * as z from 'zod';
import { type Client, counter, type Federation, inputError, records, type Setup, task, total } from '../index.js';
import { readColumns } from './columns.js';
import { describeSums, withholdsRows } from './disclosure.js';
import type { Thresholds } from './histograms.js';
import { integerSums } from './integer-sums.js';
import type { TreeOptions } from './options.js';
import {
  chooseThresholds,
  countSlots,
  countValues,
  divideCells,
  FIRST_CELL,
  selectCellsToDivide,
} from './quantiles.js';

const intervalSchema = z.object({ start: z.int().min(0), width: z.int().positive() });

/** What comes before the first tree: the task in which clients count their labels and values, and the server's use of it. */
export function createBinning({ job, schema, options: { maxBins } }: Setup<TreeOptions>) {
  const features = schema.columns ?? [];
  const numericColumns = [...features.keys()].filter((column) => features[column].type !== 'category');
  const limits = { maxBins, minCount: job.data.minCount };
  const slots = countSlots(maxBins);
  // A regression's rows are all counted as one class.
  const classCount = Math.max(1, schema.classes.length);
  const length = classCount + numericColumns.length * slots;
  const sums = integerSums(job, length);
  const selectColumn = (counts: Float64Array, i: number) =>
    counts.subarray(classCount + i * slots, classCount + (i + 1) * slots);

  const countTask = task({
    name: 'count',
    request: { intervals: records(z.array(z.array(intervalSchema).max(maxBins)).length(numericColumns.length)) },
    reply: { counts: sums.field, withheld: counter() },
    reveals: describeSums(job),
    async run({ intervals }, client: Client<unknown>) {
      if (withholdsRows(job, client)) {
        client.warn('This client has fewer training rows than data.minCount, so it adds nothing to the trees.');
        return { reply: { counts: {}, withheld: 1 } };
      }
      const { train } = client.data;
      const counts = new Float64Array(length);
      for (const label of train.labels) counts[schema.target ? 0 : label]++;
      for (const [i, column] of numericColumns.entries())
        countValues(readColumns(train)[column], intervals[i], maxBins, selectColumn(counts, i));
      return { reply: { counts: sums.encode(counts), withheld: 0 } };
    },
  });

  function checkWithheld(federation: Federation, withheld: number, rows: number): void {
    const remedy = 'To include them, use privacy.secureAggregation or lower data.minCount.';
    if (rows === 0) throw inputError(`Every client has fewer than ${limits.minCount} training rows. ${remedy}`);
    if (withheld > 0)
      federation.warn(
        `The trees leave out clients with fewer than ${limits.minCount} training rows: ${withheld} of ${federation.cohort.length}. ${remedy}`,
      );
  }

  async function findBins(federation: Federation): Promise<{ thresholds: Thresholds; classCounts: number[] }> {
    let cells = numericColumns.map(() => [FIRST_CELL]);
    let selected = cells;
    let classCounts: number[] | undefined;
    do {
      const intervals = selected.map((each) => each.map(({ start, width }) => ({ start, width })));
      const reply = await federation.sum(countTask, { intervals });
      const counts = sums.decode(reply.counts, length);
      if (!classCounts) {
        classCounts = [...counts.subarray(0, classCount)];
        checkWithheld(federation, reply.withheld, total(classCounts));
      }
      cells = cells.map((each, i) => divideCells(each, selected[i], maxBins, selectColumn(counts, i)));
      selected = cells.map((each) => selectCellsToDivide(each, limits));
    } while (selected.some((each) => each.length > 0));
    const thresholds = features.map((_, column) =>
      chooseThresholds(cells[numericColumns.indexOf(column)] ?? [], limits),
    );
    return { thresholds, classCounts };
  }

  return { task: countTask, findBins };
}
