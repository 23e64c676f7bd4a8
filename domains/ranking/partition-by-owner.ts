import { groupIndicesByValue, partitionRows } from '../../datasets/partition.js';
import { getRecordOwner, type RankingDataset } from '../../datasets/ranking/dataset.js';
import { subsetRows } from '../../datasets/rows.js';
import type { Job } from '../../federation/job.js';
import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import type { Partitioner } from '../adapter.js';

const mostFrequent = (values: readonly string[]) =>
  [...groupIndicesByValue(values)].reduce((best, group) => (group[1].length > best[1].length ? group : best))[0];

/** The rows of each owner, and the label and group that most of those have. */
function groupByOwner(dataset: RankingDataset) {
  const ownedRows = range(dataset.records.length).filter((row) => getRecordOwner(dataset.records[row]) !== undefined);
  const owners = [
    ...groupIndicesByValue(ownedRows.map((row) => getRecordOwner(dataset.records[row]) as string)).values(),
  ].map((indices) => indices.map((i) => ownedRows[i]));
  const majorityByOwner = (values: readonly string[]) =>
    owners.map((rows) => mostFrequent(rows.map((row) => values[row])));
  return { owners, labels: majorityByOwner(dataset.labels), groups: dataset.groups && majorityByOwner(dataset.groups) };
}

/** Keeps each owner's records on one client. Every client gets the records that have no owner. */
export function createOwnerPartitioner({ seed, data }: Job, dataset: RankingDataset): Partitioner<RankingDataset> {
  if (data.partition.name === 'column' && !dataset.groups)
    throw inputError(`data.partition: no record of ${dataset.source} has "${data.partition.column}".`);
  const { owners, ...strata } = groupByOwner(dataset);
  const sharedRows = range(dataset.records.length).filter((row) => getRecordOwner(dataset.records[row]) === undefined);
  const listRows = (part: readonly number[]) =>
    [...sharedRows, ...part.flatMap((owner) => owners[owner])].sort((a, b) => a - b);
  return {
    groups: strata.groups,
    split: (clientCount) =>
      partitionRows(strata, data.partition, clientCount, new SeededRandom(seed, 'partition')).map((part) =>
        subsetRows(dataset, listRows(part)),
      ),
  };
}
