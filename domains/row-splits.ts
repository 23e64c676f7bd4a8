import { partitionRows } from '../datasets/partition.js';
import { type AnyRows, type Dataset, groupRowsByEntity, holdOut, isWindowed, subsetRows } from '../datasets/rows.js';
import type { Job } from '../federation/job.js';
import { inputError } from '../shared/errors.js';
import { range } from '../shared/math.js';
import { SeededRandom } from '../shared/random/seeded.js';
import { SettingError } from '../shared/settings.js';
import type { Partitioner } from './adapter.js';

// For the kinds of data whose rows, or whose entities' rows, are independent of each other.

function shuffleRows({ labels, entities }: AnyRows, random: SeededRandom): number[] {
  return entities ? random.shuffled(groupRowsByEntity(entities)).flat() : random.shuffled(range(labels.length));
}

/** Holds out test or validation rows at random, and applies `data.trainRows` and `data.testRows`. */
export function splitRowsAtRandom<Rows extends AnyRows>(
  job: Job,
  loaded: Dataset<Rows>,
): Dataset<Rows> & { spare: Rows } {
  const { seed, data, evaluate } = job;
  const holdOutFor = (dataset: Dataset<Rows>, purpose: string) =>
    holdOut(dataset, data.testFraction, new SeededRandom(seed, purpose));
  const withTestSplit = evaluate.on === 'own' ? { train: loaded.train } : holdOutFor(loaded, 'holdout');
  // Validation rows come out of the training rows, so tuning never sees the test rows.
  const { train, test }: Dataset<Rows> =
    evaluate.on === 'validation' ? holdOutFor({ train: withTestSplit.train }, 'validation') : withTestSplit;
  const order = data.trainRows ? shuffleRows(train, new SeededRandom(seed, 'trainRows')) : range(train.labels.length);
  const kept = order.slice(0, data.trainRows);
  // Spare rows stand for data that no client has, so the rest of an entity that the limit cuts through is none.
  const lastEntity = train.entities?.[kept[kept.length - 1]];
  const spare = order.slice(kept.length).filter((row) => !lastEntity || train.entities?.[row] !== lastEntity);
  return {
    train: subsetRows(train, kept),
    spare: subsetRows(train, spare),
    test: test && subsetRows(test, range(test.labels.length).slice(0, data.testRows)),
  };
}

/** `labels` are what a skewed partition goes by. */
export function createRowPartitioner<Rows extends AnyRows>(
  job: Job,
  rows: Rows,
  labels = rows.labels,
): Partitioner<Rows> {
  const { groups, entities } = rows;
  if (job.data.partition.name === 'column' && !groups)
    throw inputError(`data.partition: ${rows.source} is not a table, so it has no column to split by.`);
  if (job.evaluate.on === 'own' && isWindowed(rows) && !entities && !groups)
    throw new SettingError(
      ['evaluate', 'on'],
      'the clients would share the overlapping windows of one series, and so train on what others test on. Use "shared", or tell series apart by data.entity.',
    );
  return {
    groups,
    split: (clientCount) =>
      partitionRows(
        { groups, labels, entities },
        job.data.partition,
        clientCount,
        new SeededRandom(job.seed, 'partition'),
      ).map((part) => subsetRows(rows, part)),
  };
}
