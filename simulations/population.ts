import { type LoadedDataset, loadDataset } from '../datasets/node/load.js';
import { loadTexts } from '../datasets/node/load-texts.js';
import { groupIndicesByValue, partitionRows, toDeciles } from '../datasets/partition.js';
import { loadRankingDataset } from '../datasets/ranking/node/load.js';
import { type AnyRows, type Dataset, holdOut, type Rows, subsetRows } from '../datasets/rows.js';
import {
  areContinuousLabels,
  type ClientStatistics,
  computeStatistics,
  keepOnlyClasses,
  mergeStatistics,
} from '../datasets/statistics.js';
import { applyRowLimits, groupByOwner, partitionByOwner } from '../domains/ranking/partition-by-owner.js';
import {
  applyJobSplits,
  getJobDomain,
  getReadOptions,
  type Job,
  resolveCohortRules,
  trainsLanguage,
} from '../federation/job.js';
import { CLIENT_ID } from '../federation/wire.js';
import { inputError } from '../shared/errors.js';
import { range } from '../shared/math.js';
import { SeededRandom } from '../shared/random/seeded.js';
import { SettingError } from '../shared/settings.js';

export interface Population<R extends AnyRows = AnyRows> {
  /** All the rows, with the test rows that everyone shares. */
  readonly whole: Dataset<R>;
  readonly clients: ReadonlyMap<string, Dataset<R>>;
  /** The group of each client that has one. */
  readonly groups: ReadonlyMap<string, string>;
  /** Training rows that `data.trainRows` left to no client. */
  readonly spare: R;
  readonly digest: string;
}

/** Padded, so that name order is number order. */
const numberedClientIds = (count: number, prefix = 'client') =>
  range(count).map((i) => `${prefix}-${String(i + 1).padStart(String(count).length, '0')}`);

/** Clients take the names of their groups, if those can be folder names on any system. */
function groupsToClientIds(groups: string[]): string[] {
  const usable =
    groups.every((name) => CLIENT_ID.test(name)) &&
    new Set(groups.map((name) => name.toLowerCase())).size === groups.length;
  return usable ? groups : numberedClientIds(groups.length);
}

/** Which rows train, which test, and which are left over. */
function splitRows(job: Job, loaded: Dataset<AnyRows>): Dataset<AnyRows> & { spare: AnyRows } {
  const { seed, data, evaluate } = job;
  if (loaded.train.kind === 'ranking')
    return { train: applyRowLimits(applyJobSplits(job, loaded.train), job), spare: subsetRows(loaded.train, []) };
  const holdOutFor = (dataset: Dataset<AnyRows>, purpose: string) =>
    holdOut(dataset, data.testFraction, new SeededRandom(seed, purpose));
  const withTestSplit = evaluate.on === 'own' ? { train: loaded.train } : holdOutFor(loaded, 'holdout');
  // Validation rows come out of the training rows, so tuning never sees the test rows.
  const { train, test } =
    evaluate.on === 'validation' ? holdOutFor({ train: withTestSplit.train }, 'validation') : withTestSplit;
  const allRows = range(train.labels.length);
  const order = data.trainRows ? new SeededRandom(seed, 'trainRows').shuffled(allRows) : allRows;
  const trainRows = order.slice(0, data.trainRows);
  const spareRows = order.slice(data.trainRows ?? order.length);
  return {
    train: subsetRows(train, trainRows),
    spare: subsetRows(train, spareRows),
    test: test && subsetRows(test, range(test.labels.length).slice(0, data.testRows)),
  };
}

/** A group's only client has its name. Several are numbered. */
const listClientSlots = ({ clients }: Job) =>
  (clients.groups ?? []).flatMap(({ name, count }) =>
    (count === 1 ? [name] : numberedClientIds(count, name)).map((id) => ({ id, group: name })),
  );

async function loadSource(
  job: Job,
  source: Pick<Job['data'], 'path' | 'generate'>,
  purpose: string,
): Promise<LoadedDataset<AnyRows>> {
  const { label, partition: partitioning } = job.data;
  const groupBy = partitioning.name === 'column' ? partitioning.column : undefined;
  const loaded =
    getJobDomain(job) === 'ranking'
      ? await loadRankingDataset(source, new SeededRandom(job.seed, purpose), groupBy)
      : trainsLanguage(job)
        ? await loadTexts(source, new SeededRandom(job.seed, purpose), { label: label || undefined, groupBy })
        : await loadDataset(source.path, { ...getReadOptions(job), groupBy });
  if (groupBy && loaded.train.kind === 'ranking' && !loaded.train.groups)
    throw inputError(`data.partition: no record of ${loaded.train.source} has "${groupBy}".`);
  if (partitioning.name === 'column' && !loaded.train.groups)
    throw inputError(`data.partition: ${loaded.train.source} is not a table, so it has no column to split by.`);
  return loaded;
}

/** The clients among which the job's own data is split, with their rows. */
function partitionClients(job: Job, train: AnyRows, namedIds: readonly string[] | undefined): Map<string, AnyRows> {
  const partitioning = job.data.partition;
  const groups = train.kind === 'ranking' ? groupByOwner(train).groups : train.groups;
  const columnIds =
    partitioning.name === 'column' ? groupsToClientIds([...groupIndicesByValue(groups ?? []).keys()]) : undefined;
  const expectedCount = namedIds?.length ?? job.clients.count;
  if (columnIds && columnIds.length !== (expectedCount ?? columnIds.length)) {
    throw new SettingError(
      ['clients', 'count'],
      `it is ${expectedCount}, but the column to split by has ${columnIds.length} values. Leave it out.`,
    );
  }
  const ids = namedIds ?? columnIds ?? numberedClientIds(resolveCohortRules(job).count);
  if (train.kind === 'ranking')
    return new Map(partitionByOwner(train, job, ids.length).map((clientRows, i) => [ids[i], clientRows]));
  const isContinuous = train.kind !== 'language' && areContinuousLabels(train.labels, job.data.task);
  const strata = { groups: train.groups, labels: isContinuous ? toDeciles(train.labels) : train.labels };
  const parts = ids.length
    ? partitionRows(strata, partitioning, ids.length, new SeededRandom(job.seed, 'partition'))
    : [];
  return new Map(ids.map((id, i) => [id, subsetRows(train, parts[i])]));
}

/** Splits the job's data among its clients. The server and every worker run this, and get the same. */
export async function loadPopulation(job: Job, pooled = false): Promise<Population> {
  const loaded = await loadSource(job, job.data, 'data');
  const { spare, ...whole } = splitRows(job, loaded);
  const clientSlots = listClientSlots(job);
  if (new Set(clientSlots.map(({ id }) => id)).size < clientSlots.length)
    throw new SettingError(['clients', 'groups'], 'one has the name of a client of another. Rename it.');
  const idsInGroups = (matches: (group: string) => boolean) =>
    clientSlots.filter(({ group }) => matches(group)).map(({ id }) => id);
  const groupsWithData = job.clients.groups?.flatMap(({ name, data }) => (data ? [{ name, data }] : [])) ?? [];

  const sharedDataIds =
    job.clients.groups && idsInGroups((group) => !groupsWithData.some(({ name }) => name === group));
  const trainByClient = pooled
    ? new Map([[numberedClientIds(1)[0], whole.train]])
    : partitionClients(job, whole.train, sharedDataIds);
  const testByClient = new Map<string, AnyRows | undefined>();
  let { digest } = loaded;
  for (const { name, data } of groupsWithData) {
    const groupData = await loadSource(job, data, `data of ${name}`);
    const ids = idsInGroups((group) => group === name);
    for (const [id, rows] of partitionClients(job, groupData.train, ids)) trainByClient.set(id, rows);
    for (const id of ids) testByClient.set(id, groupData.test);
    digest += groupData.digest;
  }

  const withTest = (id: string, train: AnyRows) =>
    job.evaluate.on === 'own'
      ? holdOut({ train, test: testByClient.get(id) }, job.data.testFraction, new SeededRandom(job.seed, id, 'holdout'))
      : { train, test: whole.test };
  return {
    whole,
    spare,
    groups: new Map(clientSlots.map(({ id, group }) => [id, group])),
    clients: new Map([...trainByClient].map(([id, train]) => [id, withTest(id, train)])),
    digest,
  };
}

/** The statistics that the clients would pool if they were deployed, with the classes of the rows that none of them has. */
export function computePopulationStatistics({ data }: Job, { clients, whole }: Population<Rows>): ClientStatistics {
  // The whole says whether labels are classes, which a small client might get wrong.
  const task = areContinuousLabels(whole.train.labels, data.task) ? 'regression' : data.task;
  const classStatistics = keepOnlyClasses(computeStatistics(whole, { ...data, task }));
  const clientTask = task === 'auto' ? 'classification' : task;
  return mergeStatistics([
    ...[...clients.values()].map(({ train }) => computeStatistics({ train }, { ...data, task: clientTask })),
    classStatistics,
  ]);
}
