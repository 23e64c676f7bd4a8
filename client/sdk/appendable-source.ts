import { type AnyRows, type Dataset, holdOut, splitRowsBy } from '../../datasets/rows.js';
import type { ExampleBuffer } from '../../domains/adapter.js';
import { getJobAdapter, listSiteWarnings } from '../../domains/index.js';
import { getSiteTestFraction, type Job } from '../../federation/job.js';
import { encodeExamples, type MethodInstance } from '../../jobs/instance.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { range, total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import type { Example } from './types.js';
import type { WorkerSettings } from './worker-messages.js';

export const SOURCE_NAME = "the app's data";

const stringifyBigInts = (_key: string, value: unknown) => (typeof value === 'bigint' ? String(value) : value);

/** Adds the examples at these positions that the job can take, and the run if it is given. Returns how many those are. */
export function addValidExamples(
  buffer: ExampleBuffer,
  positions: readonly number[],
  instance: MethodInstance | undefined,
  onRejected: (position: number, reason: string) => void,
): number {
  const run = instance && {
    schema: instance.schema,
    checkRows: (some: AnyRows) => encodeExamples(instance, some, [instance.model]),
  };
  /** Tries them together, and then by halves, until the bad ones are found. */
  const addByHalves = (some: readonly number[]): number => {
    try {
      buffer.add(some, run);
      return some.length;
    } catch (error) {
      if (some.length === 1) {
        onRejected(some[0], getErrorMessage(error));
        return 0;
      }
      const middle = Math.floor(some.length / 2);
      return addByHalves(some.slice(0, middle)) + addByHalves(some.slice(middle));
    }
  };
  if (positions.length === 0) return 0;
  return buffer.checksTogether ? addByHalves(positions) : total(positions.map((position) => addByHalves([position])));
}

/** The draw depends on the entity alone, so that it holds as examples come and go. */
export function drawTestEntities(entities: readonly string[], job: Job, clientName: string): Set<string> {
  const isDrawn = (entity: string) =>
    new SeededRandom(job.seed, clientName, 'holdout', entity).uniform() < getSiteTestFraction(job);
  return new Set([...new Set(entities)].filter(isDrawn));
}

/** Whether the entity, or else the example, with this key is a validation row. The draw holds as examples come and go. */
export const isDrawnForValidation = ({ seed, data }: Job, clientName: string, key: string | number) =>
  data.validationFraction !== undefined &&
  new SeededRandom(seed, clientName, 'validationFraction', key).uniform() < data.validationFraction;

/** Windows overlap, so none is drawn at random. As a series grows, its test windows become training ones, and never the reverse. */
export const holdOutLatestWindows = (rows: AnyRows, fraction: number, { seed }: Job) =>
  holdOut({ train: rows }, fraction, new SeededRandom(seed));

/** Sets aside training rows by their entities, or else by their positions. If that would leave none, they all train. */
export function drawValidationRows(data: Dataset<AnyRows>, job: Job, clientName: string): Dataset<AnyRows> {
  if (!job.data.validationFraction || getJobAdapter(job).hasOwnSplits) return data;
  if (job.data.window) {
    const { train, test } = holdOutLatestWindows(data.train, job.data.validationFraction, job);
    return { ...data, train, validation: test };
  }
  const { entities } = data.train;
  const { train, test } = splitRowsBy(data.train, (row) =>
    isDrawnForValidation(job, clientName, entities?.[row] ?? row),
  );
  return train.labels.length > 0 ? { ...data, train, validation: test } : data;
}

/** What the client contributes to the run's schema. */
export function describeExamples(dataset: Dataset<AnyRows>, settings: WorkerSettings, job: Job) {
  const localStatistics = getJobAdapter(job).computeStatistics?.(job, dataset);
  const values = localStatistics?.statistics.labels.values ?? [];
  // The app may declare classes that its examples do not have yet.
  if (values.length > 0 && !job.data.labels) {
    for (const label of (settings.labels ?? []).map(String))
      if (!values.some(([existing]) => existing === label)) values.push([label, 0]);
  }
  return localStatistics;
}

/**
 * An app's examples, as one job needs them. A bad one among the first is an error. A later one is left out, and so are
 * those of `rejectedBefore` that are still bad.
 */
export function appendableSource(
  examples: readonly Example[],
  settings: WorkerSettings,
  job: Job,
  name: string,
  onRejected: (row: number, reason: string) => void,
  rejectedBefore: ReadonlySet<number> = new Set(),
) {
  const adapter = getJobAdapter(job);
  const buffer = adapter.bufferExamples(examples, SOURCE_NAME, job, settings);

  // Each example is drawn for testing on its own, so that none crosses over as the data grows. The first always trains.
  const random = new SeededRandom(job.seed, name, 'holdout');
  const isTestRow = [false];
  const splitTrainTest = (): Dataset<AnyRows> => {
    const rows = buffer.snapshot();
    if (adapter.hasOwnSplits) return { train: rows };
    if (job.data.window) return holdOutLatestWindows(rows, job.data.testFraction, job);
    const { entities } = rows;
    if (entities) {
      const testEntities = drawTestEntities(entities, job, name);
      return splitRowsBy(rows, (row) => entities[row] !== entities[0] && testEntities.has(entities[row]));
    }
    while (isTestRow.length < rows.labels.length) isTestRow.push(random.uniform() < getSiteTestFraction(job));
    return splitRowsBy(rows, (row) => isTestRow[row]);
  };

  if (examples.length === 0) throw inputError('The client has no data.');
  let seenCount = examples.length;
  let toRetry = [...rejectedBefore];
  buffer.add(range(seenCount).filter((row) => !rejectedBefore.has(row)));
  const splitRows = () => drawValidationRows(splitTrainTest(), job, name);
  let current = splitRows();
  return {
    data(instance?: MethodInstance) {
      if (!instance || (seenCount === examples.length && toRetry.length === 0)) return current;
      const newRows = [...toRetry, ...range(examples.length).slice(seenCount)];
      toRetry = [];
      seenCount = examples.length;
      if (addValidExamples(buffer, newRows, instance, onRejected) > 0) current = splitRows();
      return current;
    },
    warnings: listSiteWarnings(job, current),
    describe: () => describeExamples(current, settings, job),
    // After a restart the app gives its examples again. Their number and the last one tell whether they are the same.
    getVersion: () => `${examples.length} ${JSON.stringify(examples.at(-1), stringifyBigInts)}`,
  };
}
