import { labelEncoder } from '../../datasets/encoding.js';
import { ExampleRows } from '../../datasets/examples.js';
import { type AnyRows, type Dataset, select } from '../../datasets/rows.js';
import { describe } from '../../datasets/statistics.js';
import { type TextRecord, textRecordOf } from '../../datasets/texts.js';
import type { Instance } from '../../methods/instance.js';
import { type Job, readingOf, trainsLanguage } from '../../methods/job.js';
import { inputError, messageOf } from '../../shared/errors.js';
import { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import type { Settings } from './messages.js';
import type { Example } from './types.js';

const SOURCE = "the app's data";

/**
 * An app's examples, as one job needs them. A bad one among the first is an error. A later one is left out with a
 * warning.
 */
export function growingSupply(
  examples: readonly Example[],
  settings: Settings,
  job: Job,
  name: string,
  warn: (message: string) => void,
) {
  const [table, records] = [new ExampleRows(SOURCE, readingOf(job), settings), [] as TextRecord[]];
  const take = (row: number, instance?: Instance) => {
    const where = `Example ${row + 1}`;
    const encode = instance && 'classes' in instance.schema ? labelEncoder(instance.schema) : undefined;
    if (!trainsLanguage(job)) return table.add(examples[row], row + 1, (label) => encode?.(label, () => where));
    const { record } = textRecordOf(examples[row], where);
    for (const model of instance ? [instance.model] : [])
      instance?.method.checkData?.({ size: 1, records: [record] }, model);
    records.push(record);
  };

  // Each example is drawn for testing on its own, so that none crosses over as the data grows. The first always trains.
  const [random, tested] = [new SeededRandom(job.seed, name, 'holdout'), [false]];
  const split = (): Dataset<AnyRows> => {
    const rows: AnyRows = trainsLanguage(job)
      ? { kind: 'language', source: SOURCE, records, labels: records.map(() => '') }
      : table.rows;
    while (tested.length < rows.labels.length) tested.push(random.uniform() < job.data.testFraction);
    const [train, test] = [false, true].map((wanted) =>
      range(rows.labels.length).filter((row) => tested[row] === wanted),
    );
    return { train: select(rows, train), test: test.length ? select(rows, test) : undefined };
  };

  if (examples.length === 0) throw inputError('The client has no data.');
  let seen = examples.length;
  for (let row = 0; row < seen; row++) take(row);
  let current = split();
  return {
    data(instance?: Instance) {
      if (!instance || seen === examples.length) return current;
      for (; seen < examples.length; seen++) {
        try {
          take(seen, instance);
        } catch (error) {
          warn(`${messageOf(error)} It is left out.`);
        }
      }
      current = split();
      return current;
    },
    describe() {
      const own = describe(current as Dataset, job.data);
      const { values } = own.statistics.labels;
      for (const label of values.length > 0 ? (settings.labels ?? []).map(String) : [])
        if (!values.some(([known]) => known === label)) values.push([label, 0]);
      return own;
    },
  };
}
