import { createLabelEncoder } from '../../datasets/encoding.js';
import { ExampleCollector } from '../../datasets/example-collector.js';
import { createRankingDataset } from '../../datasets/ranking/dataset.js';
import { parseRankingRecord, type RankingRecord } from '../../datasets/ranking/records.js';
import { type AnyRows, type Dataset, subsetRows } from '../../datasets/rows.js';
import { computeStatistics } from '../../datasets/statistics.js';
import { parseTextRecord, type TextRecord } from '../../datasets/text-records.js';
import { getJobDomain, getReadOptions, type Job } from '../../federation/job.js';
import { encodeExamples, type MethodInstance } from '../../jobs/instance.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import type { WorkerSettings } from './messages.js';
import type { Example } from './types.js';

const SOURCE_NAME = "the app's data";

/**
 * An app's examples, as one job needs them. A bad one among the first is an error. A later one is left out.
 */
export function appendableSource(
  examples: readonly Example[],
  settings: WorkerSettings,
  job: Job,
  name: string,
  onRejected: (row: number, reason: string) => void,
) {
  const table = new ExampleCollector(SOURCE_NAME, getReadOptions(job), settings);
  const textRecords: TextRecord[] = [];
  const domain = getJobDomain(job);
  const rankingRecords: RankingRecord[] = [];
  const addExample = (row: number, instance?: MethodInstance) => {
    const where = `Example ${row + 1}`;
    const encode = instance && 'classes' in instance.schema ? createLabelEncoder(instance.schema) : undefined;
    if (domain === 'ranking') return void rankingRecords.push(parseRankingRecord(examples[row], where));
    if (domain === 'classifier') return table.add(examples[row], row + 1, (label) => encode?.(label, () => where));
    const { record } = parseTextRecord(examples[row], where);
    if (instance) {
      for (const model of [instance.model]) instance?.method.checkData?.({ size: 1, records: [record] }, model);
    }
    textRecords.push(record);
  };

  // Each example is drawn for testing on its own, so that none crosses over as the data grows. The first always trains.
  const random = new SeededRandom(job.seed, name, 'holdout');
  const isTestRow = [false];
  const splitTrainTest = (): Dataset<AnyRows> => {
    if (domain === 'ranking') return { train: createRankingDataset(SOURCE_NAME, [...rankingRecords]) };
    const rows: AnyRows =
      domain === 'language'
        ? { kind: 'language', source: SOURCE_NAME, records: textRecords, labels: textRecords.map(() => '') }
        : table.rows;
    while (isTestRow.length < rows.labels.length) isTestRow.push(random.uniform() < job.data.testFraction);
    const [train, test] = [false, true].map((isTest) =>
      range(rows.labels.length).filter((row) => isTestRow[row] === isTest),
    );
    return { train: subsetRows(rows, train), test: test.length ? subsetRows(rows, test) : undefined };
  };

  /** Whether a ranking model can take a record depends on the others, so new ones are tried together, and then by halves. */
  function addValidRows(rows: readonly number[], instance: MethodInstance): void {
    const previousCount = rankingRecords.length;
    try {
      for (const row of rows) addExample(row, instance);
      if (domain === 'ranking')
        encodeExamples(instance, createRankingDataset(SOURCE_NAME, rankingRecords), [instance.model]);
    } catch (error) {
      rankingRecords.length = previousCount;
      if (rows.length === 1) onRejected(rows[0], getErrorMessage(error));
      else
        for (const half of [rows.slice(0, rows.length >> 1), rows.slice(rows.length >> 1)])
          addValidRows(half, instance);
    }
  }

  if (examples.length === 0) throw inputError('The client has no data.');
  let seenCount = examples.length;
  for (let row = 0; row < seenCount; row++) addExample(row);
  let current = splitTrainTest();
  return {
    data(instance?: MethodInstance) {
      if (!instance || seenCount === examples.length) return current;
      const newRows = range(examples.length).slice(seenCount);
      seenCount = examples.length;
      for (const rows of domain === 'ranking' ? [newRows] : newRows.map((row) => [row])) addValidRows(rows, instance);
      current = splitTrainTest();
      return current;
    },
    describe() {
      const localStatistics = computeStatistics(current as Dataset, job.data);
      const { values } = localStatistics.statistics.labels;
      if (values.length > 0) {
        for (const label of (settings.labels ?? []).map(String))
          if (!values.some(([existing]) => existing === label)) values.push([label, 0]);
      }
      return localStatistics;
    },
  };
}
