import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { createGrpcTransport } from '../../client/node/grpc-transport.js';
import { folderStorage } from '../../client/node/state-folder.js';
import { policySchema, SitePolicy } from '../../client/policy/policy.js';
import { serveSite } from '../../client/runtime/site.js';
import { staticSource } from '../../client/runtime/static-source.js';
import { appendableSource } from '../../client/sdk/appendable-source.js';
import { storedSource } from '../../client/sdk/stored-source.js';
import { computeStatistics } from '../../datasets/statistics.js';
import { parseInvitation } from '../../federation/invitation.js';
import { getReadOptions } from '../../federation/job.js';
import { resolveJob } from '../../jobs/resolve.js';
import { readRunInputs } from '../../server/run/inputs.js';
import { range } from '../../shared/math.js';
import { loadPopulation } from '../../simulations/client-datasets.js';
import { runInMemory } from '../../testing/index.js';
import { engineOf } from '../support/engines.js';
import { serve, tableOf } from '../support/federation.js';
import { startFileSite } from '../support/file-site.js';
import { filesUnder, fruitCsv, scratch } from '../support/files.js';
import { csvOf, read, visits } from '../support/tables.js';

const messagesOf = (log, event) => log.matching({ event }).map(({ message }) => message);
const schemaOf = async (server) => (await server.finished).instance.schema;
const featureNames = (schema) => schema.columns.map(({ name }) => name).sort();

/** A message as text, with the bytes in it as they would show in a search. */
function toText(value) {
  if (value instanceof Uint8Array) return Buffer.from(value).toString('latin1');
  return value && typeof value === 'object' ? Object.entries(value).flat().map(toText).join(' ') : String(value);
}

/** Adds every request and response, after TLS and protobuf, to `traffic`. */
function recordCalls(transport, traffic) {
  const record = (message) => {
    traffic.push(toText(message));
    return message;
  };
  async function* recordStream(messages) {
    for await (const message of messages) yield record(message);
  }
  const wrap = (call) => (request) => {
    const result = call(record(request));
    return result[Symbol.asyncIterator] ? recordStream(result) : result.then(record);
  };
  const calls = ['getJob', 'decline', 'join', 'heartbeat', 'download', 'getModel', 'upload', 'submit'];
  return { ...transport, ...Object.fromEntries(calls.map((name) => [name, wrap(transport[name])])) };
}

describe('four hospitals with ten visits of each patient', () => {
  const hospitals = range(4).map((i) => visits(10 * i, 10));
  const identifiers = [
    ...new Set(hospitals.flat().flatMap(({ mrn, patient, dob }) => [mrn, ...patient.split(' '), dob])),
  ];

  /** Returns the identifiers that are in the traffic, and those in the server's and the sites' files. */
  async function findLeaks(keys) {
    const data = { label: 'sepsis', task: 'classification', ...keys.data };
    const server = await serve({ rounds: 1, model: 'linear', clients: { count: 4 }, ...keys, data });
    const traffic = [];
    const folders = hospitals.map(() => scratch());
    const engine = await engineOf('cpu');
    const serveHospital = (records, i) =>
      serveSite({
        invitation: parseInvitation(server.address),
        name: `hospital${i}`,
        engine,
        storage: folderStorage(folders[i]),
        dial: (...args) => recordCalls(createGrpcTransport(...args), traffic),
        read: async ({ job }, name) =>
          staticSource({ train: await read(csvOf(records), getReadOptions(job)), digest: name }, job, name),
        onEnd: async () => {},
      });
    await Promise.all([server.finished, ...hospitals.map(serveHospital)]);
    const files = [server.out, ...folders].flatMap((folder) =>
      filesUnder(folder).map((name) => readFileSync(join(folder, name), 'latin1')),
    );
    const findIn = (texts) => {
      const all = texts.join('\n').toLowerCase();
      return identifiers.filter((identifier) => all.includes(identifier.toLowerCase()));
    };
    return { server, inTraffic: findIn(traffic), inFiles: findIn([...files, JSON.stringify(server.events)]) };
  }

  test.each([false, true])('send and store no identifier, with secure aggregation %s', async (secureAggregation) => {
    const { server, inTraffic, inFiles } = await findLeaks({ privacy: { secureAggregation } });
    expect(inTraffic).toEqual([]);
    expect(inFiles).toEqual([]);
    expect(messagesOf(server, 'warning')).toEqual(
      expect.arrayContaining([
        expect.stringContaining('"mrn" is left out, since it looks like ids'),
        expect.stringContaining('"patient" is left out, since it looks like people\'s names'),
        expect.stringContaining('"dob" is left out, since it looks like dates'),
      ]),
    );
  });

  test('do send those of a column that the job types, which shows that the search can find them', async () => {
    const { inTraffic, inFiles } = await findLeaks({ data: { types: { mrn: 'category' } } });
    expect(inTraffic).toHaveLength(40);
    expect(inFiles).toHaveLength(40);
  });

  test('send none even then, if the job names the entity', async () => {
    const { inTraffic } = await findLeaks({ data: { entity: 'mrn', types: { patient: 'category', dob: 'category' } } });
    expect(inTraffic).toEqual([]);
  });
});

describe('an entity stays on one side of the hold-out', () => {
  const records = visits(0, 30);
  const data = { label: 'sepsis', entity: 'mrn' };
  const listShared = ({ train, test }) => test.entities.filter((entity) => train.entities.includes(entity));

  test("among an app's examples, as they grow and as stored ones go", async () => {
    const { job } = await resolveJob({ data });
    const fromList = (examples) => appendableSource(examples, {}, job, 'app', () => {}).data();
    const window = { first: 55, end: 300, list: () => records.slice(55) };
    const { train } = fromList(records.slice(0, 205));
    for (const later of [fromList(records), storedSource(window, {}, job, 'app', () => {}).data()]) {
      expect(listShared(later)).toEqual([]);
      expect(listShared({ train, test: later.test })).toEqual([]);
    }
  });

  test('in a simulation, whose clients are not named after entities', async () => {
    const path = join(scratch({ 'a.csv': csvOf(records) }), 'a.csv');
    const { job } = await resolveJob({ data: { ...data, path, partition: { name: 'column', column: 'mrn' } } });
    const { whole, clients } = await loadPopulation(job);
    expect(listShared(whole)).toEqual([]);
    expect([...clients.keys()].slice(0, 2)).toEqual(['client-01', 'client-02']);
  });
});

test('a model that memorises patients scores by chance once the job names the entity', async () => {
  const measureAuc = async (entity) => {
    const data = { label: 'sepsis', entity, types: { patient: 'text' }, textBuckets: 1024, testFraction: 0.4 };
    const job = { rounds: 1, model: 'linear', data, train: { epochs: 5, batchSize: 32, optimizer: { lr: 0.3 } } };
    return (await runInMemory(job, { clients: { hospital: visits(0, 100) } })).metrics.auc;
  };
  expect(await measureAuc(undefined)).toBeGreaterThan(0.95);
  expect(Math.abs((await measureAuc('mrn')) - 0.5)).toBeLessThan(0.2);
});

test('a stored simulation keeps its schema, though its data now gives another', async () => {
  const resolved = await resolveJob({ model: 'linear' });
  const pooled = computeStatistics({ train: await read(csvOf(visits(0, 10))) }, resolved.job.data);
  const inputs = await readRunInputs(resolved, { clients: new Set(), pooled, dataDigest: '' }, {});
  const columns = [{ name: 'mrn', type: 'category', values: ['MRN7000', 'MRN7013'] }];
  const stored = { kind: 'table', shape: [3], classes: ['0', '1'], columns };
  expect(inputs.schema.shape).toEqual([2]);
  expect(inputs.buildMethod(stored).instance.schema).toEqual(stored);
});

const csvWith = (name, ...columns) => ({ csv: fruitCsv(40, name, { columns }) });
const features = [
  { name: 'grams', type: 'number' },
  { name: 'acid', type: 'number' },
  { name: 'noise', type: 'number', optional: true },
];
const declared = { label: 'fruit', labels: ['plum', 'lime', 'apple'], features };

describe.each([false, true])('with secure aggregation %s', (secureAggregation) => {
  const job = { rounds: 1, model: 'linear', clients: { count: 3 }, privacy: { secureAggregation } };

  test('the job sets the columns, and a site that lacks some is named', async () => {
    const server = await serve({ ...job, data: declared });
    const lacking = startFileSite(server.address, 'lacking', csvWith('l', 'noise', 'fruit'));
    await expect(lacking.done).rejects.toThrow('It lacks the columns "grams", "acid".');
    expect(await server.sees({ event: 'declined' })).toMatchObject({
      client: 'lacking',
      reason: 'its data lacks the columns "grams", "acid"',
    });
    startFileSite(server.address, 'a', csvWith('a', 'acid', 'grams', 'fruit'));
    startFileSite(server.address, 'b', csvWith('b', 'fruit', 'grams', 'acid', 'noise', 'farm'));
    startFileSite(server.address, 'c');
    const schema = await schemaOf(server);
    expect(featureNames(schema)).toEqual(['acid', 'grams', 'noise']);
    expect(schema.classes).toEqual(declared.labels);
    expect((await server.finished).members.size).toBe(3);
  });

  test('with no declared columns, sites train on those that all have, whoever comes first', async () => {
    const server = await serve({ ...job, data: { label: 'fruit' } });
    startFileSite(server.address, 'a', csvWith('a', 'grams', 'acid', 'farm', 'fruit'));
    await server.sees({ event: 'joined' });
    startFileSite(server.address, 'b');
    startFileSite(server.address, 'c', csvWith('c', 'fruit', 'farm', 'noise', 'acid', 'grams'));
    const schema = await schemaOf(server);
    expect(featureNames(schema)).toEqual(['acid', 'grams']);
    expect(schema.columns.find(({ name }) => name === 'acid').mean).toBeLessThan(0.1);
    expect((await server.finished).members.size).toBe(3);
    expect(messagesOf(server, 'warning')).toEqual(
      expect.arrayContaining([
        'a lacks "noise", which other sites have.',
        'b lacks "farm", which other sites have.',
        expect.stringContaining('"noise" is left out, since not every site has it'),
      ]),
    );
  });
});

test('a wrong file that comes first is turned away once the others outnumber it', async () => {
  const server = await serve({ rounds: 1, model: 'linear', clients: { count: 3 } });
  const wrong = startFileSite(server.address, 'wrong', { csv: csvOf(visits(0, 4)) });
  await server.sees({ event: 'joined' });
  for (const name of ['a', 'b']) startFileSite(server.address, name);
  await expect(wrong.done).rejects.toThrow('it lacks the columns "grams", "acid", "noise"');
  startFileSite(server.address, 'c');
  expect([...(await server.finished).members.keys()].sort()).toEqual(['a', 'b', 'c']);
});

test('an extra last column does not become the label', async () => {
  const server = await serve({ rounds: 1, clients: { count: 2 } });
  startFileSite(server.address, 'a');
  await server.sees({ event: 'joined' });
  const other = startFileSite(server.address, 'b', csvWith('b', 'grams', 'acid', 'noise', 'fruit', 'farm'));
  await expect(other.done).rejects.toThrow('it takes "farm" for its label, and the federation "fruit"');
});

test('the server holds a client that reads no job keys to the declared columns and labels', async () => {
  const server = await serve({ clients: { count: 2 }, data: declared });
  const description = computeStatistics({ train: tableOf('grams,fruit\nheavy,kiwi\n') }, { task: 'auto' });
  await expect(server.puppet('a', { descriptionJson: JSON.stringify(description) }).welcomed).rejects.toThrow(
    `it lacks the column "acid"; it has another type than the job's in the column "grams"; data.labels lacks its "kiwi"`,
  );
});

describe("a policy's columns", () => {
  const policy = { columns: ['Grams', 'acid', 'fruit'] };

  test.each([{ label: 'fruit' }, declared])('keep the others, and their names, at the site: %#', async (data) => {
    const server = await serve({ rounds: 1, model: 'linear', clients: { count: 1 }, data });
    startFileSite(server.address, 'a', { policy, ...csvWith('a', 'grams', 'acid', 'noise', 'farm', 'fruit') });
    expect(JSON.stringify(await schemaOf(server))).not.toContain('farm');
    const { columns } = JSON.parse(readFileSync(join(server.out, 'statistics.json'), 'utf8'));
    expect(columns.filter(({ missing }) => missing === 0).map(({ name }) => name)).toEqual(['grams', 'acid']);
  });

  test.each([
    [{ data: { label: 'farm', types: { noise: 'text' } } }, 'it does not allow the columns "noise", "farm"'],
    [{ data: { ...declared, types: { farm: 'category' } } }, 'it does not allow the column "farm"'],
    [{ model: 'gpt' }, 'the job does not train on a table'],
  ])('decline a job that needs more: %#', async (job, reason) => {
    const resolved = await resolveJob(job);
    expect(() => new SitePolicy(policySchema.parse(policy)).checkJob(resolved.job)).toThrow(reason);
  });
});
