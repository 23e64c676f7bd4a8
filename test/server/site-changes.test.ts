// Sites whose data, state or key is not what the run expects.
import { cpSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { findMethod } from '../../jobs/resolve.js';
import { callAdmin } from '../../server/access/admin-client.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { serve, serveInMemory } from '../support/federation.js';
import { startFileSite } from '../support/file-site.js';
import { fruitCsv, scratch } from '../support/files.js';

const job = { rounds: 1, model: 'linear', clients: { count: 2 } };
const warningsOf = (server) => server.matching({ event: 'warning' }).map(({ message }) => message);
const invite = async (out, request) =>
  (await callAdmin(out, 'Invite', { uses: 1, validSeconds: 60, ...request })).invitation;

/** Runs the job to its end with these sites, and stops the server. */
async function runWith(jobToServe, out, sites) {
  const server = await serve(jobToServe, { out });
  const started = Object.entries(sites).map(([name, options]) => startFileSite(server.address, name, options));
  await Promise.all([server.finished, ...started.map(({ done }) => done)]);
  await server.close();
  return { server, started };
}

test('a site that has lost its state is revoked and invited again, starts afresh, and says so', async () => {
  const compressed = { ...job, compression: 'int8' };
  const first = await serve(compressed);
  const north = startFileSite(await invite(first.out, { name: 'north' }), 'north');
  const south = startFileSite(first.address, 'south');
  await Promise.all([north.done, south.done]);
  await callAdmin(first.out, 'Revoke', { site: 'north' });
  await first.close();

  const second = await serve({ ...compressed, rounds: 3 }, { out: first.out });
  const again = startFileSite(await invite(first.out, { name: 'north' }), 'north');
  startFileSite(second.address, 'south', { state: south.state });
  await second.finished;
  expect(second.matching({ event: 'round', clients: 2 })).toHaveLength(2);
  expect(again.matching({ event: 'notice' })).toMatchObject([{ message: expect.stringContaining('starts afresh') }]);
  expect(warningsOf(second)).toEqual(['north says: its private state was lost, so it starts afresh.']);
});

test.each([
  ['correcting the file', {}, (csv) => csv],
  ['setting data.task', { data: { task: 'classification' } }, (csv) => csv.replaceAll('lime', 'Lime')],
])(
  'after secure statistics fail on a label in another case, %s works, and enrolments survive',
  async (_, keys, edit) => {
    const secure = { ...job, clients: { count: 3 }, privacy: { secureAggregation: true } };
    const first = await serve(secure);
    const invitation = await invite(first.out, { uses: 3 });
    const csvOf = (name, change) => (name === 'c' ? change(fruitCsv(60, name)) : fruitCsv(60, name));
    const misspell = (csv) => csv.replaceAll('lime', 'Lime');
    const sites = [...'abc'].map((name) => startFileSite(invitation, name, { csv: csvOf(name, misspell) }));
    await expect(first.finished).rejects.toThrow('other letter case');
    await Promise.allSettled(sites.map(({ done }) => done));
    await first.close();

    const second = await serve({ ...secure, ...keys }, { out: first.out, listen: first.address });
    for (const [i, name] of [...'abc'].entries())
      startFileSite(invitation, name, { csv: csvOf(name, edit), state: sites[i].state });
    expect((await second.finished).instance.schema.classes).toHaveLength(keys.data ? 4 : 3);
  },
);

test('of two clients with copies of one state folder, the earlier is told that its key is in use', async () => {
  const server = await serve(job);
  const original = startFileSite(server.address, 'north');
  await original.sees({ event: 'connected' });
  const state = scratch();
  cpSync(join(original.state, 'identity.json'), join(state, 'identity.json'));
  const copy = startFileSite(server.address, 'north', { state });
  await expect(original.done).rejects.toThrow('The key of north is in use');
  startFileSite(server.address, 'south');
  await copy.done;
  expect(server.matching({ event: 'joined', clients: 'north' })).toHaveLength(2);
});

test('a weight is held to the rows that the site declared, and the operator is told', async () => {
  const fedavg = await findMethod('fedavg');
  const create = (setup) => {
    const method = fedavg.create(setup);
    method.tasks[0].run = async ({ weights }, { id, data }) => ({
      reply: { delta: { ...weights, bias: float32([0, 0, 0]) }, loss: id === 'a' ? 1 : 0 },
      weight: id === 'a' ? 1e12 : data.train.size,
    });
    return method;
  };
  const server = await serveInMemory(job, { method: { ...fedavg, create } });
  for (const id of 'ab') server.client(id);
  expect((await server.finished).last.metrics.trainLoss).toBe(0.5);
  expect(warningsOf(server)).toEqual([
    'a claims a weight of 1000000000000, and declared 48 rows. Its weight is held to 48.',
  ]);
});

test('the operator is told of a site that comes back with a different file, and not of one with the same', async () => {
  const out = join(scratch(), 'run');
  const sites = { north: { state: scratch() }, south: { state: scratch() } };
  await runWith(job, out, sites);
  const { server } = await runWith({ ...job, rounds: 2 }, out, {
    ...sites,
    south: { ...sites.south, csv: fruitCsv(100, 7) },
  });
  expect(warningsOf(server)).toEqual(['south has come back with different data. It had 48 rows, and now has 80.']);
});

test.each([
  ['plain', {}],
  ['private', { privacy: { dp: true } }],
])(
  'in a %s run, a site with an unknown label trains on its other rows, and both operators are told',
  async (_, keys) => {
    const data = join(scratch({ 'public.csv': fruitCsv(30, 9, { kinds: ['apple', 'lime'] }) }), 'public.csv');
    const twoFruits = { ...job, clients: { count: 1 }, server: { data }, ...keys };
    const out = join(scratch(), 'run');
    await runWith(twoFruits, out, { north: { csv: fruitCsv(60, 1, { kinds: ['apple', 'lime'] }) } });
    const { server, started } = await runWith({ ...twoFruits, rounds: 2 }, out, { south: {} });
    expect(server.matching({ event: 'round', round: 2, clients: 1 })).toHaveLength(1);
    expect(started[0].matching({ event: 'notice' })[0].message).toMatch(
      /no label "plum", so it goes on without \d+ rows/,
    );
    expect(warningsOf(server).filter((message) => message.startsWith('south says: some of its rows'))).toHaveLength(1);
  },
);

test('a site keeps its latest personal model as a file before the run ends', async () => {
  const server = await serve({ ...job, rounds: 'forever', method: 'local', clients: { count: 1 } });
  const site = startFileSite(server.address, 'north');
  await server.sees({ event: 'round', round: 2 });
  expect(existsSync(join(site.state, 'runs', server.runId, 'model.safetensors'))).toBe(true);
});

test.each([
  ['plain', {}],
  ['secure', { privacy: { secureAggregation: true } }],
])('a %s run with far too high a learning rate says that training diverged', async (_, keys) => {
  const train = { optimizer: { name: 'sgd', lr: 1e4 }, batchSize: 16 };
  const server = await serveInMemory({ rounds: 10, model: 'mlp', clients: { count: 3 }, train, ...keys });
  for (const id of 'abc') server.client(id);
  await expect(server.finished).rejects.toThrow(/Training has diverged: .* train.optimizer.lr, which is 10000/);
});

test('so does a secure run whose loss explodes and never overflows', async () => {
  const train = { optimizer: { name: 'sgd', lr: 1e5 }, batchSize: 4 };
  const server = await serveInMemory({
    ...job,
    rounds: 3,
    clients: { count: 3 },
    train,
    privacy: { secureAggregation: true },
  });
  for (const id of 'abc') server.client(id);
  await server.finished;
  expect(warningsOf(server).filter((message) => message.includes('Training has probably diverged'))).toHaveLength(1);
});
