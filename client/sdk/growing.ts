import { labelEncoder } from '../../datasets/encoding.js';
import { ExampleRows } from '../../datasets/examples.js';
import { holdingsOf } from '../../datasets/ranking/holdings.js';
import { type RankingRecord, rankingRecordOf } from '../../datasets/ranking/records.js';
import { type AnyRows, type Dataset, select } from '../../datasets/rows.js';
import { describe } from '../../datasets/statistics.js';
import { type TextRecord, textRecordOf } from '../../datasets/texts.js';
import { examplesOf, type Instance } from '../../methods/instance.js';
import { domainOf, type Job, readingOf } from '../../methods/job.js';
import { inputError, messageOf } from '../../shared/errors.js';
import { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import type { Settings } from './messages.js';
import type { Example } from './types.js';

const SOURCE = "the app's data";

/**
 * An app's examples, as one job needs them. A bad one among the first is an error. A later one is left out.
 */
export function growingSupply(
  examples: readonly Example[],
  settings: Settings,
  job: Job,
  name: string,
  leaveOut: (row: number, why: string) => void,
) {
  const table = new ExampleRows(SOURCE, readingOf(job), settings);
  const records: TextRecord[] = [];
  const domain = domainOf(job);
  const held: RankingRecord[] = [];
  const take = (row: number, instance?: Instance) => {
    const where = `Example ${row + 1}`;
    const encode = instance && 'classes' in instance.schema ? labelEncoder(instance.schema) : undefined;
    if (domain === 'ranking') return void held.push(rankingRecordOf(examples[row], where));
    if (domain === 'classifier') return table.add(examples[row], row + 1, (label) => encode?.(label, () => where));
    const { record } = textRecordOf(examples[row], where);
    for (const model of instance ? [instance.model] : [])
      instance?.method.checkData?.({ size: 1, records: [record] }, model);
    records.push(record);
  };

  // Each example is drawn for testing on its own, so that none crosses over as the data grows. The first always trains.
  const [random, tested] = [new SeededRandom(job.seed, name, 'holdout'), [false]];
  const split = (): Dataset<AnyRows> => {
    if (domain === 'ranking') return { train: holdingsOf(SOURCE, [...held]) };
    const rows: AnyRows =
      domain === 'language' ? { kind: 'language', source: SOURCE, records, labels: records.map(() => '') } : table.rows;
    while (tested.length < rows.labels.length) tested.push(random.uniform() < job.data.testFraction);
    const [train, test] = [false, true].map((wanted) =>
      range(rows.labels.length).filter((row) => tested[row] === wanted),
    );
    return { train: select(rows, train), test: test.length ? select(rows, test) : undefined };
  };

  /** Whether a ranking model can take a record depends on the others, so new ones are tried together, and then by halves. */
  function admit(rows: readonly number[], instance: Instance): void {
    const before = held.length;
    try {
      for (const row of rows) take(row, instance);
      if (domain === 'ranking') examplesOf(instance, holdingsOf(SOURCE, held), [instance.model]);
    } catch (error) {
      held.length = before;
      if (rows.length === 1) leaveOut(rows[0], messageOf(error));
      else for (const half of [rows.slice(0, rows.length >> 1), rows.slice(rows.length >> 1)]) admit(half, instance);
    }
  }

  if (examples.length === 0) throw inputError('The client has no data.');
  let seen = examples.length;
  for (let row = 0; row < seen; row++) take(row);
  let current = split();
  return {
    data(instance?: Instance) {
      if (!instance || seen === examples.length) return current;
      const fresh = range(examples.length).slice(seen);
      seen = examples.length;
      for (const rows of domain === 'ranking' ? [fresh] : fresh.map((row) => [row])) admit(rows, instance);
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
