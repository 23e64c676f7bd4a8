import type { LoadedDataset } from '../datasets/node/load.js';
import type { TextSource } from '../datasets/node/load-texts.js';
import { groupIndicesByValue } from '../datasets/partition.js';
import { type AnyRows, type Dataset, groupRowsByEntity } from '../datasets/rows.js';
import type { ClientStatistics } from '../datasets/statistics.js';
import { getJobAdapter, holdOutClientRows } from '../domains/index.js';
import { holdOutValidationRows } from '../domains/validation.js';
import type { Plugin } from '../federation/contract.js';
import { type Job, resolveCohortRules } from '../federation/job.js';
import { CLIENT_ID } from '../federation/wire.js';
import { loadData } from '../jobs/node/inputs.js';
import { inputError } from '../shared/errors.js';
import { formatNameList } from '../shared/format.js';
import { range } from '../shared/math.js';
import { SeededRandom } from '../shared/random/seeded.js';
import { SettingError } from '../shared/settings.js';

export interface Population<R extends AnyRows = AnyRows> {
  /** All the rows, with the test and validation rows that everyone shares. */
  readonly whole: Dataset<R>;
  readonly clients: ReadonlyMap<string, Dataset<R>>;
  /** The group of each client that has one. */
  readonly groups: ReadonlyMap<string, string>;
  /** Training rows that `data.trainRows` left to no client. */
  readonly spare: R;
  readonly digest: string;
  /** What was left out when the data was read. */
  readonly warnings: readonly string[];
}

/** Padded, so that name order is number order. */
const numberedClientIds = (count: number, prefix = 'client') =>
  range(count).map((i) => `${prefix}-${String(i + 1).padStart(String(count).length, '0')}`);

/** Clients take the names of their groups, if those can be folder names on any system, and are no entity's. */
function groupsToClientIds(groups: string[], { entities }: AnyRows): string[] {
  const entityNames = new Set(entities);
  const usable =
    groups.every((name) => CLIENT_ID.test(name) && !entityNames.has(name)) &&
    new Set(groups.map((name) => name.toLowerCase())).size === groups.length;
  return usable ? groups : numberedClientIds(groups.length);
}

/** A group's only client has its name. Several are numbered. */
const listClientSlots = ({ clients }: Job) =>
  (clients.groups ?? []).flatMap(({ name, count }) =>
    (count === 1 ? [name] : numberedClientIds(count, name)).map((id) => ({ id, group: name })),
  );

function loadSource(
  job: Job,
  plugins: readonly Plugin[],
  source: TextSource,
  purpose: string,
): Promise<LoadedDataset<AnyRows>> {
  const { partition } = job.data;
  const groupBy = partition.name === 'column' ? partition.column : undefined;
  return loadData({ job, plugins }, source, new SeededRandom(job.seed, purpose), { groupBy, withLabels: true });
}

/** Whether a partition by column puts some entity's rows at several clients. */
function splitsEntities({ entities, groups }: AnyRows): boolean {
  if (!entities || !groups) return false;
  return groupRowsByEntity(entities).some((rows) => rows.some((row) => groups[row] !== groups[rows[0]]));
}

function listWarnings(job: Job, data: Dataset<AnyRows>): string[] {
  const warnings = [
    ...(data.train.warnings ?? []),
    ...(getJobAdapter(job).listColumnWarnings?.(job, data, 'simulation') ?? []),
  ];
  if (splitsEntities(data.train))
    warnings.push(`data.partition.column puts the rows of one "${job.data.entity}" at several clients.`);
  return warnings;
}

/** The clients among which `train` is split, with their rows. */
function partitionClients(job: Job, train: AnyRows, namedIds: readonly string[] | undefined): Map<string, AnyRows> {
  const { groups = [], split } = getJobAdapter(job).createPartitioner(job, train);
  const columnIds =
    job.data.partition.name === 'column'
      ? groupsToClientIds([...groupIndicesByValue(groups).keys()], train)
      : undefined;
  const expectedCount = namedIds?.length ?? job.clients.count;
  if (columnIds && columnIds.length !== (expectedCount ?? columnIds.length)) {
    throw new SettingError(
      ['clients', 'count'],
      `it is ${expectedCount}, but the column to split by has ${columnIds.length} values. Leave it out.`,
    );
  }
  const ids = namedIds ?? columnIds ?? numberedClientIds(resolveCohortRules(job).count);
  const parts = ids.length > 0 ? split(ids.length) : [];
  return new Map(ids.map((id, i) => [id, parts[i]]));
}

interface PopulationOptions {
  readonly pooled?: boolean;
  readonly plugins?: readonly Plugin[];
  /** A worker may start long after the server has read the data, and must not train on anything else. */
  readonly serverDigest?: string;
}

/** Splits the job's data among its clients. The server and every worker run this, and get the same. */
export async function loadPopulation(
  job: Job,
  { pooled = false, plugins = [], serverDigest }: PopulationOptions = {},
): Promise<Population> {
  const loaded = await loadSource(job, plugins, job.data, 'data');
  const { spare, ...split } = getJobAdapter(job).splitRows(job, loaded);
  const whole = job.evaluate.on === 'own' ? split : holdOutValidationRows(job, split);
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
  const sources = [loaded];
  for (const { name, data } of groupsWithData) {
    const groupData = await loadSource(job, plugins, data, `data of ${name}`);
    const ids = idsInGroups((group) => group === name);
    for (const [id, rows] of partitionClients(job, groupData.train, ids)) trainByClient.set(id, rows);
    for (const id of ids) testByClient.set(id, groupData.test);
    digest += groupData.digest;
    sources.push(groupData);
  }
  if (serverDigest !== undefined && digest !== serverDigest) {
    const names = formatNameList(
      [job.data, ...groupsWithData.map(({ data }) => data)].flatMap(({ path }) => path ?? []),
    );
    throw inputError(`The data in ${names} has changed since this simulation began. Put it back, or start a new run.`);
  }

  const withTest = (id: string, train: AnyRows) =>
    job.evaluate.on === 'own'
      ? holdOutValidationRows(job, holdOutClientRows(job, { train, test: testByClient.get(id) }, id), id)
      : { train, test: whole.test, validation: whole.validation };
  return {
    whole,
    spare,
    groups: new Map(clientSlots.map(({ id, group }) => [id, group])),
    clients: new Map([...trainByClient].map(([id, train]) => [id, withTest(id, train)])),
    digest,
    // Finding them takes a pass over the data, which a worker has no need of.
    get warnings() {
      return sources.flatMap((data) => listWarnings(job, data));
    },
  };
}

/** The job with the number of clients that its data has made. A method that pools the data has one. */
export const withClientCount = (job: Job, { clients }: Population, pooled: boolean): Job => ({
  ...job,
  clients: pooled ? { count: 1 } : { ...job.clients, count: clients.size },
});

/** The statistics that the clients would pool if they were deployed. Nothing if the job's kind of model has none. */
export const computePopulationStatistics = (job: Job, { clients, whole }: Population): ClientStatistics | undefined =>
  getJobAdapter(job).poolStatistics?.(job, [...clients.values()], whole);
