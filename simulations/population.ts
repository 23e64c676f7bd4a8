import { loadDataset } from '../datasets/node/load.js';
import { partition, rowsByValue } from '../datasets/partition.js';
import { type Dataset, holdOut, select } from '../datasets/rows.js';
import { DEFAULT_CLIENTS, type Job } from '../methods/job.js';
import { inputError } from '../shared/errors.js';
import { SeededRandom } from '../shared/random.js';
import { range } from '../shared/records.js';
import { SettingError } from '../shared/settings.js';
import { CLIENT_ID } from '../shared/wire.js';

export interface Population {
  /** All the rows, with the test rows that everyone shares. */
  readonly whole: Dataset;
  readonly clients: ReadonlyMap<string, Dataset>;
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

/** Splits the job's data among its clients. The server and every worker run this, and get the same. */
export async function loadPopulation(job: Job, pooled = false): Promise<Population> {
  const { path, label, ignore, testFraction, partition: how } = job.data;
  const loaded = await loadDataset(path, { label, ignore, groupBy: how.name === 'column' ? how.column : undefined });
  if (how.name === 'column' && !loaded.train.groups)
    throw inputError(`data.partition: ${loaded.train.source} is not a table, so it has no column to split by.`);

  const shared = job.evaluate.on === 'shared';
  const whole = shared ? holdOut(loaded, testFraction, new SeededRandom(job.seed, 'holdout')) : { train: loaded.train };
  const groups = how.name === 'column' ? namedAfter([...rowsByValue(whole.train.groups ?? []).keys()]) : undefined;
  if (groups && !pooled && groups.length !== (job.clients.count ?? groups.length)) {
    throw new SettingError(
      ['clients', 'count'],
      `it is ${job.clients.count}, but the column to split by has ${groups.length} values. Leave it out.`,
    );
  }
  const count = job.clients.count ?? DEFAULT_CLIENTS;
  const parts = pooled
    ? [range(whole.train.labels.length)]
    : partition(whole.train, how, count, new SeededRandom(job.seed, 'partition'));
  const ids = (!pooled && groups) || numbered(parts.length);
  const clients = ids.map((id, i): [string, Dataset] => {
    const train = select(whole.train, parts[i]);
    return [
      id,
      shared
        ? { train, test: whole.test }
        : holdOut({ train }, testFraction, new SeededRandom(job.seed, id, 'holdout')),
    ];
  });
  return { whole, clients: new Map(clients), digest: loaded.digest };
}
