import { groupIndicesByValue, partitionRows } from '../../datasets/partition.js';
import { getRecordOwner, getSplit, type RankingDataset } from '../../datasets/ranking/dataset.js';
import type { Split } from '../../datasets/ranking/records.js';
import { subsetRows } from '../../datasets/rows.js';
import type { Job } from '../../federation/job.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';

const mostFrequent = (values: readonly string[]) =>
  [...groupIndicesByValue(values)].reduce((best, group) => (group[1].length > best[1].length ? group : best))[0];

/** Within `data.trainRows` and `data.testRows`. */
export function applyRowLimits(dataset: RankingDataset, { seed, data }: Job): RankingDataset {
  const rows = new SeededRandom(seed, 'trainRows').shuffled(range(dataset.records.length));
  const rowsOverLimit = (split: Split, limit?: number) =>
    limit ? rows.filter((row) => getSplit(dataset.records[row]) === split).slice(limit) : [];
  const dropped = new Set([
    ...rowsOverLimit('train', data.trainRows),
    ...rowsOverLimit('validation', data.testRows),
    ...rowsOverLimit('test', data.testRows),
  ]);
  return subsetRows(
    dataset,
    range(rows.length).filter((row) => !dropped.has(row)),
  );
}

/** The rows of each owner, and the label and group that most of those have. */
export function groupByOwner(dataset: RankingDataset) {
  const ownedRows = range(dataset.records.length).filter((row) => getRecordOwner(dataset.records[row]) !== undefined);
  const owners = [
    ...groupIndicesByValue(ownedRows.map((row) => getRecordOwner(dataset.records[row]) as string)).values(),
  ].map((indices) => indices.map((i) => ownedRows[i]));
  const majorityByOwner = (values: readonly string[]) =>
    owners.map((rows) => mostFrequent(rows.map((row) => values[row])));
  return { owners, labels: majorityByOwner(dataset.labels), groups: dataset.groups && majorityByOwner(dataset.groups) };
}

/** Deals out whole owners. Everyone gets the records that have none. */
export function partitionByOwner(dataset: RankingDataset, { seed, data }: Job, count: number): RankingDataset[] {
  const { owners, ...strata } = groupByOwner(dataset);
  const sharedRows = range(dataset.records.length).filter((row) => getRecordOwner(dataset.records[row]) === undefined);
  return partitionRows(strata, data.partition, count, new SeededRandom(seed, 'partition')).map((part) =>
    subsetRows(
      dataset,
      [...sharedRows, ...part.flatMap((owner) => owners[owner])].sort((a, b) => a - b),
    ),
  );
}
