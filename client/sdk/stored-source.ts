import { type AnyRows, type Dataset, splitRowsBy, subsetRows } from '../../datasets/rows.js';
import { getJobAdapter, listSiteWarnings } from '../../domains/index.js';
import { getSiteTestFraction, type Job } from '../../federation/job.js';
import type { MethodInstance } from '../../jobs/instance.js';
import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { isList } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import {
  addValidExamples,
  describeExamples,
  drawTestEntities,
  drawValidationRows,
  holdOutLatestWindows,
  isDrawnForValidation,
  SOURCE_NAME,
} from './appendable-source.js';
import type { ExampleWindow } from './example-store.js';
import type { Example } from './types.js';
import type { WorkerSettings } from './worker-messages.js';

/** An example's fields, and whether each is a list, a number or something else. */
const describeFields = (example: Example) =>
  Object.entries(example ?? {})
    .map(([field, value]) => [field, isList(value) ? value.length : Number.isNaN(Number(value ?? Number.NaN))])
    .join();

/**
 * The first example fixes a table's columns and their types, and a bad one becomes the oldest in its turn. So this moves
 * one with the commonest fields to the front.
 */
function putTypicalFirst(positions: readonly number[], examples: readonly Example[]): number[] {
  const fields = positions.map((position) => describeFields(examples[position]));
  const counts = new Map<string, number>();
  for (const each of fields) counts.set(each, (counts.get(each) ?? 0) + 1);
  const [[commonest]] = [...counts].sort((a, b) => b[1] - a[1]);
  const typical = positions[fields.indexOf(commonest)];
  return [typical, ...positions.filter((position) => position !== typical)];
}

/**
 * The examples that a client stores, as one job needs them. The rows are built anew when they have changed, so that
 * examples that have gone take no memory. A bad example is left out, since an error would recur at every start.
 */
export function storedSource(
  stored: ExampleWindow,
  settings: WorkerSettings,
  job: Job,
  name: string,
  onRejected: (exampleNumber: number, reason: string) => void,
) {
  const adapter = getJobAdapter(job);
  // The draw depends on the example's number alone, so that it holds through restarts and as older ones go.
  const isTestExample = (exampleNumber: number) =>
    exampleNumber > 0 &&
    new SeededRandom(job.seed, name, 'holdout', exampleNumber).uniform() < getSiteTestFraction(job);

  /** If every entity is drawn for testing, as a device's only user may be, they all train. */
  function holdOutEntities(rows: AnyRows): Dataset<AnyRows> {
    const { entities = [] } = rows;
    const testEntities = drawTestEntities(entities, job, name);
    const split = splitRowsBy(rows, (row) => testEntities.has(entities[row]));
    return split.train.labels.length > 0 ? split : { train: rows };
  }

  /** Nothing, if no example can be trained on. */
  function buildDataset(instance?: MethodInstance): Dataset<AnyRows> | undefined {
    const { first } = stored;
    const examples = stored.list();
    const buffer = adapter.bufferExamples(examples, SOURCE_NAME, job, settings);
    const add = (positions: readonly number[]) =>
      addValidExamples(buffer, positions, instance, (position, reason) => onRejected(first + position, reason));
    const positions = range(examples.length);
    if (adapter.hasOwnSplits) return add(positions) > 0 ? { train: buffer.snapshot() } : undefined;
    if (job.data.entity || job.data.window) {
      const hasRows = positions.length > 0 && add(putTypicalFirst(positions, examples)) > 0;
      if (!hasRows) return undefined;
      const rows = buffer.snapshot();
      const split = job.data.window ? holdOutLatestWindows(rows, job.data.testFraction, job) : holdOutEntities(rows);
      return drawValidationRows(split, job, name);
    }

    const isTest = positions.map((position) => isTestExample(first + position));
    const isValidation = positions.map(
      (position) => !isTest[position] && first + position > 0 && isDrawnForValidation(job, name, first + position),
    );
    const trainPositions = positions.filter((position) => !isTest[position] && !isValidation[position]);
    if (trainPositions.length === 0 || add(putTypicalFirst(trainPositions, examples)) === 0) return undefined;
    const trainCount = buffer.snapshot().labels.length;
    add(positions.filter((position) => isTest[position]));
    const testEnd = buffer.snapshot().labels.length;
    add(positions.filter((position) => isValidation[position]));
    const rows = buffer.snapshot();
    const sliceRows = (start: number, end: number) =>
      end > start ? subsetRows(rows, range(end).slice(start)) : undefined;
    return {
      train: subsetRows(rows, range(trainCount)),
      test: sliceRows(trainCount, testEnd),
      validation: sliceRows(testEnd, rows.labels.length),
    };
  }

  const initial = buildDataset();
  if (!initial)
    throw inputError(
      stored.end === stored.first
        ? 'The client has no data.'
        : 'The client has no data to train on: each stored example was left out, or is held out for testing.',
    );
  let current = initial;
  /** The end of the window when its examples were last checked against the run. */
  let checkedEnd: number | undefined;
  return {
    data(instance?: MethodInstance) {
      if (!instance || checkedEnd === stored.end) return current;
      checkedEnd = stored.end;
      // A client that has joined must answer, so it keeps its last rows until it has others to train on.
      current = buildDataset(instance) ?? current;
      return current;
    },
    warnings: listSiteWarnings(job, initial),
    describe: () => describeExamples(current, settings, job),
    getVersion: () => String(stored.end),
  };
}
