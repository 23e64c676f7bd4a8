import { type LoadedDataset, loadDataset } from '../datasets/node/load.js';
import { loadTexts } from '../datasets/node/load-texts.js';
import { partition, rowsByValue, tenthsOf } from '../datasets/partition.js';
import { loadHoldings } from '../datasets/ranking/node/load.js';
import { type AnyRows, type Dataset, holdOut, type Rows, select } from '../datasets/rows.js';
import { areMeasurements, classesOnly, type Described, describe, pool } from '../datasets/statistics.js';
import { cohortRules, domainOf, type Job, readingOf, splitFor, trainsLanguage } from '../methods/job.js';
import { inputError } from '../shared/errors.js';
import { SeededRandom } from '../shared/random.js';
import { range } from '../shared/records.js';
import { SettingError } from '../shared/settings.js';
import { CLIENT_ID } from '../shared/wire.js';
import { dealOwners, limited, ownersOf } from './holders.js';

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
const numbered = (count: number, stem = 'client') =>
  range(count).map((i) => `${stem}-${String(i + 1).padStart(String(count).length, '0')}`);

/** Clients take the names of their groups, if those can be folder names on any system. */
function namedAfter(groups: string[]): string[] {
  const usable =
    groups.every((name) => CLIENT_ID.test(name)) &&
    new Set(groups.map((name) => name.toLowerCase())).size === groups.length;
  return usable ? groups : numbered(groups.length);
}

/** Which rows train, which test, and which are left over. */
function chooseRows(job: Job, loaded: Dataset<AnyRows>): Dataset<AnyRows> & { spare: AnyRows } {
  const { seed, data, evaluate } = job;
  if (loaded.train.kind === 'ranking')
    return { train: limited(splitFor(job, loaded.train), job), spare: select(loaded.train, []) };
  const setAside = (dataset: Dataset<AnyRows>, purpose: string) =>
    holdOut(dataset, data.testFraction, new SeededRandom(seed, purpose));
  const tested = evaluate.on === 'own' ? { train: loaded.train } : setAside(loaded, 'holdout');
  // Validation rows come out of the training rows, so tuning never sees the test rows.
  const { train, test } = evaluate.on === 'validation' ? setAside({ train: tested.train }, 'validation') : tested;
  const all = range(train.labels.length);
  const order = data.trainRows ? new SeededRandom(seed, 'trainRows').shuffled(all) : all;
  const kept = order.slice(0, data.trainRows);
  const left = order.slice(data.trainRows ?? order.length);
  return {
    train: select(train, kept),
    spare: select(train, left),
    test: test && select(test, range(test.labels.length).slice(0, data.testRows)),
  };
}

/** A group's only client has its name. Several are numbered. */
const seatsOf = ({ clients }: Job) =>
  (clients.groups ?? []).flatMap(({ name, count }) =>
    (count === 1 ? [name] : numbered(count, name)).map((id) => ({ id, group: name })),
  );

async function load(
  job: Job,
  source: Pick<Job['data'], 'path' | 'generate'>,
  purpose: string,
): Promise<LoadedDataset<AnyRows>> {
  const { label, partition: how } = job.data;
  const groupBy = how.name === 'column' ? how.column : undefined;
  const loaded =
    domainOf(job) === 'ranking'
      ? await loadHoldings(source, new SeededRandom(job.seed, purpose), groupBy)
      : trainsLanguage(job)
        ? await loadTexts(source, new SeededRandom(job.seed, purpose), { label: label || undefined, groupBy })
        : await loadDataset(source.path, { ...readingOf(job), groupBy });
  if (groupBy && loaded.train.kind === 'ranking' && !loaded.train.groups)
    throw inputError(`data.partition: no record of ${loaded.train.source} has "${groupBy}".`);
  if (how.name === 'column' && !loaded.train.groups)
    throw inputError(`data.partition: ${loaded.train.source} is not a table, so it has no column to split by.`);
  return loaded;
}

/** The clients among which the job's own data is split, with their rows. */
function deal(job: Job, train: AnyRows, named: readonly string[] | undefined): Map<string, AnyRows> {
  const how = job.data.partition;
  const groups = train.kind === 'ranking' ? ownersOf(train).groups : train.groups;
  const values = how.name === 'column' ? namedAfter([...rowsByValue(groups ?? []).keys()]) : undefined;
  const wanted = named?.length ?? job.clients.count;
  if (values && values.length !== (wanted ?? values.length)) {
    throw new SettingError(
      ['clients', 'count'],
      `it is ${wanted}, but the column to split by has ${values.length} values. Leave it out.`,
    );
  }
  const ids = named ?? values ?? numbered(cohortRules(job).count);
  if (train.kind === 'ranking') return new Map(dealOwners(train, job, ids.length).map((own, i) => [ids[i], own]));
  const measured = train.kind !== 'language' && areMeasurements(train.labels, job.data.task);
  const strata = { groups: train.groups, labels: measured ? tenthsOf(train.labels) : train.labels };
  const parts = ids.length ? partition(strata, how, ids.length, new SeededRandom(job.seed, 'partition')) : [];
  return new Map(ids.map((id, i) => [id, select(train, parts[i])]));
}

/** Splits the job's data among its clients. The server and every worker run this, and get the same. */
export async function loadPopulation(job: Job, pooled = false): Promise<Population> {
  const loaded = await load(job, job.data, 'data');
  const { spare, ...whole } = chooseRows(job, loaded);
  const seats = seatsOf(job);
  if (new Set(seats.map(({ id }) => id)).size < seats.length)
    throw new SettingError(['clients', 'groups'], 'one has the name of a client of another. Rename it.');
  const idsOf = (wanted: (group: string) => boolean) => seats.filter(({ group }) => wanted(group)).map(({ id }) => id);
  const supplied = job.clients.groups?.flatMap(({ name, data }) => (data ? [{ name, data }] : [])) ?? [];

  const others = job.clients.groups && idsOf((group) => !supplied.some(({ name }) => name === group));
  const shares = pooled ? new Map([[numbered(1)[0], whole.train]]) : deal(job, whole.train, others);
  const tests = new Map<string, AnyRows | undefined>();
  let { digest } = loaded;
  for (const { name, data } of supplied) {
    const own = await load(job, data, `data of ${name}`);
    const ids = idsOf((group) => group === name);
    for (const [id, rows] of deal(job, own.train, ids)) shares.set(id, rows);
    for (const id of ids) tests.set(id, own.test);
    digest += own.digest;
  }

  const withTest = (id: string, train: AnyRows) =>
    job.evaluate.on === 'own'
      ? holdOut({ train, test: tests.get(id) }, job.data.testFraction, new SeededRandom(job.seed, id, 'holdout'))
      : { train, test: whole.test };
  return {
    whole,
    spare,
    groups: new Map(seats.map(({ id, group }) => [id, group])),
    clients: new Map([...shares].map(([id, train]) => [id, withTest(id, train)])),
    digest,
  };
}

/** The statistics that the clients would pool if they were deployed, with the classes of the rows that none of them has. */
export function pooledStatistics({ data }: Job, { clients, whole }: Population<Rows>): Described {
  // The whole says whether labels are classes, which a small client might get wrong.
  const task = areMeasurements(whole.train.labels, data.task) ? 'regression' : data.task;
  const others = classesOnly(describe(whole, { ...data, task }));
  const asSeen = task === 'auto' ? 'classification' : task;
  return pool([...[...clients.values()].map(({ train }) => describe({ train }, { ...data, task: asSeen })), others]);
}
