import { loadDataset } from '../datasets/node/load.js';
import { partition, rowsByValue } from '../datasets/partition.js';
import { type Dataset, holdOut, type Rows, select } from '../datasets/rows.js';
import { cohortRules, type Job } from '../methods/job.js';
import { inputError } from '../shared/errors.js';
import { SeededRandom } from '../shared/random.js';
import { range } from '../shared/records.js';
import { SettingError } from '../shared/settings.js';
import { CLIENT_ID } from '../shared/wire.js';

export interface Population {
  /** All the rows, with the test rows that everyone shares. */
  readonly whole: Dataset;
  readonly clients: ReadonlyMap<string, Dataset>;
  /** The group of each client that has one. */
  readonly groups: ReadonlyMap<string, string>;
  /** Training rows that `data.trainRows` left to no client. */
  readonly spare: Rows;
  readonly digest: string;
}

/** Padded, so that name order is number order. */
const numbered = (count: number) =>
  range(count).map((i) => `client-${String(i + 1).padStart(String(count).length, '0')}`);

/** Clients take the names of their groups, if those can be folder names on any system. */
function namedAfter(groups: string[]): string[] {
  const usable =
    groups.every((name) => CLIENT_ID.test(name)) &&
    new Set(groups.map((name) => name.toLowerCase())).size === groups.length;
  return usable ? groups : numbered(groups.length);
}

/** Which rows train, which test, and which are left over. */
function chooseRows({ seed, data, evaluate }: Job, loaded: Dataset): Dataset & { spare: Rows } {
  const setAside = (dataset: Dataset, purpose: string) =>
    holdOut(dataset, data.testFraction, new SeededRandom(seed, purpose));
  const tested = evaluate.on === 'own' ? { train: loaded.train } : setAside(loaded, 'holdout');
  // Validation rows come out of the training rows, so tuning never sees the test rows.
  const { train, test } = evaluate.on === 'validation' ? setAside({ train: tested.train }, 'validation') : tested;
  const all = range(train.labels.length);
  const order = data.trainRows ? new SeededRandom(seed, 'trainRows').shuffled(all) : all;
  const [kept, left] = [order.slice(0, data.trainRows), order.slice(data.trainRows ?? order.length)];
  return {
    train: select(train, kept),
    spare: select(train, left),
    test: test && select(test, range(test.labels.length).slice(0, data.testRows)),
  };
}

/** Splits the job's data among its clients. The server and every worker run this, and get the same. */
export async function loadPopulation(job: Job, pooled = false): Promise<Population> {
  const { path, label, ignore, testFraction, partition: how } = job.data;
  const loaded = await loadDataset(path, { label, ignore, groupBy: how.name === 'column' ? how.column : undefined });
  if (how.name === 'column' && !loaded.train.groups)
    throw inputError(`data.partition: ${loaded.train.source} is not a table, so it has no column to split by.`);

  const shared = job.evaluate.on !== 'own';
  const { spare, ...whole } = chooseRows(job, loaded);
  const values = how.name === 'column' ? namedAfter([...rowsByValue(whole.train.groups ?? []).keys()]) : undefined;
  if (values && !pooled && values.length !== (job.clients.count ?? values.length)) {
    throw new SettingError(
      ['clients', 'count'],
      `it is ${job.clients.count}, but the column to split by has ${values.length} values. Leave it out.`,
    );
  }
  const count = values?.length ?? cohortRules(job).count;
  const parts = pooled
    ? [range(whole.train.labels.length)]
    : partition(whole.train, how, count, new SeededRandom(job.seed, 'partition'));
  const ids = (!pooled && values) || numbered(parts.length);
  const clients = ids.map((id, i): [string, Dataset] => {
    const train = select(whole.train, parts[i]);
    return [
      id,
      shared
        ? { train, test: whole.test }
        : holdOut({ train }, testFraction, new SeededRandom(job.seed, id, 'holdout')),
    ];
  });
  const seats = job.clients.groups?.flatMap((group) => range(group.count).map(() => group.name)) ?? [];
  return {
    whole,
    spare,
    groups: new Map(seats.map((name, i) => [ids[i], name])),
    clients: new Map(clients),
    digest: loaded.digest,
  };
}
