import { partition, rowsByValue } from '../datasets/partition.js';
import { type Holdings, ownerOf, splitOf } from '../datasets/ranking/holdings.js';
import type { Split } from '../datasets/ranking/records.js';
import { select } from '../datasets/rows.js';
import type { Job } from '../methods/job.js';
import { SeededRandom } from '../shared/random.js';
import { range } from '../shared/records.js';

const commonest = (values: readonly string[]) =>
  [...rowsByValue(values)].reduce((best, each) => (each[1].length > best[1].length ? each : best))[0];

/** Within `data.trainRows` and `data.testRows`. */
export function limited(all: Holdings, { seed, data }: Job): Holdings {
  const rows = new SeededRandom(seed, 'trainRows').shuffled(range(all.records.length));
  const beyond = (split: Split, most?: number) =>
    most ? rows.filter((row) => splitOf(all.records[row]) === split).slice(most) : [];
  const dropped = new Set([
    ...beyond('train', data.trainRows),
    ...beyond('validation', data.testRows),
    ...beyond('test', data.testRows),
  ]);
  return select(
    all,
    range(rows.length).filter((row) => !dropped.has(row)),
  );
}

/** The rows of each owner, and the label and group that most of those have. */
export function ownersOf(all: Holdings) {
  const owned = range(all.records.length).filter((row) => ownerOf(all.records[row]) !== undefined);
  const owners = [...rowsByValue(owned.map((row) => ownerOf(all.records[row]) as string)).values()].map((places) =>
    places.map((i) => owned[i]),
  );
  const usual = (values: readonly string[]) => owners.map((rows) => commonest(rows.map((row) => values[row])));
  return { owners, labels: usual(all.labels), groups: all.groups && usual(all.groups) };
}

/** Deals out whole owners. Everyone gets the records that have none. */
export function dealOwners(all: Holdings, { seed, data }: Job, count: number): Holdings[] {
  const { owners, ...strata } = ownersOf(all);
  const common = range(all.records.length).filter((row) => ownerOf(all.records[row]) === undefined);
  return partition(strata, data.partition, count, new SeededRandom(seed, 'partition')).map((part) =>
    select(
      all,
      [...common, ...part.flatMap((owner) => owners[owner])].sort((a, b) => a - b),
    ),
  );
}
