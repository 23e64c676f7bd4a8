import { type AnyRows, type Dataset, subsetRows } from '../../datasets/rows.js';
import { getJobAdapter } from '../../domains/index.js';
import type { Job } from '../../federation/job.js';
import { encodeExamples, type MethodInstance } from '../../jobs/instance.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import type { Example } from './types.js';
import type { WorkerSettings } from './worker-messages.js';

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
  const adapter = getJobAdapter(job);
  const buffer = adapter.bufferExamples(examples, SOURCE_NAME, job, settings);

  // Each example is drawn for testing on its own, so that none crosses over as the data grows. The first always trains.
  const random = new SeededRandom(job.seed, name, 'holdout');
  const isTestRow = [false];
  const splitTrainTest = (): Dataset<AnyRows> => {
    const rows = buffer.snapshot();
    if (adapter.hasOwnSplits) return { train: rows };
    while (isTestRow.length < rows.labels.length) isTestRow.push(random.uniform() < job.data.testFraction);
    const [train, test] = [false, true].map((isTest) =>
      range(rows.labels.length).filter((row) => isTestRow[row] === isTest),
    );
    return { train: subsetRows(rows, train), test: test.length ? subsetRows(rows, test) : undefined };
  };

  /** Tries the rows together, and then by halves, until the ones that the run cannot take are found. */
  function addValidRows(rows: readonly number[], instance: MethodInstance): void {
    try {
      buffer.add(rows, {
        schema: instance.schema,
        checkRows: (some) => encodeExamples(instance, some, [instance.model]),
      });
    } catch (error) {
      if (rows.length === 1) {
        onRejected(rows[0], getErrorMessage(error));
        return;
      }
      const middle = Math.floor(rows.length / 2);
      addValidRows(rows.slice(0, middle), instance);
      addValidRows(rows.slice(middle), instance);
    }
  }

  if (examples.length === 0) throw inputError('The client has no data.');
  let seenCount = examples.length;
  buffer.add(range(seenCount));
  let current = splitTrainTest();
  return {
    data(instance?: MethodInstance) {
      if (!instance || seenCount === examples.length) return current;
      const newRows = range(examples.length).slice(seenCount);
      seenCount = examples.length;
      const batches = buffer.checksTogether ? [newRows] : newRows.map((row) => [row]);
      for (const rows of batches) addValidRows(rows, instance);
      current = splitTrainTest();
      return current;
    },
    describe() {
      const localStatistics = adapter.computeStatistics?.(job, current);
      const values = localStatistics?.statistics.labels.values ?? [];
      // The app may declare classes that its examples do not have yet.
      if (values.length > 0) {
        for (const label of (settings.labels ?? []).map(String))
          if (!values.some(([existing]) => existing === label)) values.push([label, 0]);
      }
      return localStatistics;
    },
  };
}
