import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { covey, sets, start } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';

const files = {
  'job.yaml':
    'rounds: 6\nmodel: { name: mlp, hidden: [16] }\ndata: { label: fruit }\nclients: { count: 3 }\ntrain: { epochs: 2, batchSize: 8 }',
  'north.csv': fruitCsv(150, 1, { kinds: ['apple', 'lime'] }),
  'south.csv': fruitCsv(120, 2, { kinds: ['lime', 'plum'], columns: ['fruit', 'noise', 'acid', 'grams'] }),
  'west.csv': fruitCsv(90, 3),
  'test.csv': fruitCsv(100, 4),
  'bad.csv': 'grams,acid,noise,fruit\n1,2,3,plum\n1,sour,3,plum\n',
};
const sites = ['north', 'south', 'west'];

async function deployment(settings = {}) {
  const cwd = scratch(files);
  const options = { cwd, env: { XDG_STATE_HOME: join(cwd, 'state') } };
  const serve = (listen) =>
    start(
      ['server', 'job.yaml', '--out', 'run', '--listen', listen, '--backend', 'cpu', '--json', ...sets(settings)],
      options,
    );
  const server = serve('127.0.0.1:0');
  const [, address] = await server.sees(/Listening on (\S+)\. /);
  const client = (site, ...flags) =>
    start(['client', address, '--data', `${site}.csv`, '--backend', 'cpu', '--json', ...flags], options);
  return { cwd, server, address, client, restartServer: () => serve(address) };
}

test('one server and three clients, each with its own CSV file, finish a run and all have the model', async () => {
  const { cwd, server, client } = await deployment();
  expect(await client('bad').exited).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('bad.csv, line 3, column "acid"'),
  });
  const [{ status, events, done }, ...clients] = await Promise.all(
    [server, ...sites.map((site) => client(site))].map(({ exited }) => exited),
  );
  expect(status).toBe(0);
  expect(events.filter(({ clients }) => clients === 3).length).toBe(6);
  expect(done.metrics.accuracyWorst).toBeGreaterThan(0.9);
  for (const each of clients) {
    expect(each.status).toBe(0);
    expect(readFileSync(each.done.modelPath)).toEqual(readFileSync(join(cwd, 'run', 'model.safetensors')));
    expect(statSync(join(each.done.modelPath, '../../../identity.json')).mode & 0o077).toBe(0);
  }
});

test('killing the server and a client, and repeating their commands, gives the same model', async () => {
  const settings = { rounds: 40, 'clients.quorum': 3, 'server.data': 'test.csv' };
  const calm = await deployment(settings);
  for (const site of sites) calm.client(site, '--name', site);

  const { server, client, restartServer } = await deployment(settings);
  const [north] = sites.map((site) => client(site, '--name', site));
  await server.sees(/"round":3,/);
  for (const victim of [server, north]) victim.signalAll('SIGKILL');
  expect((await server.exited).done).toBeUndefined();
  expect((await north.exited).done).toBeUndefined();
  const restarted = restartServer();
  await restarted.sees(/waiting for 1 more client. Missing: north\./);
  client('north', '--name', 'north');
  expect((await restarted.exited).done.modelSha256).toBe((await calm.server.exited).done.modelSha256);
});

test('a frozen client is left out at the deadline, and trains again when it wakes', async () => {
  const { server, client } = await deployment({ rounds: 100_000, 'clients.deadlineSeconds': 1 });
  const [north] = sites.map((site) => client(site));
  await server.sees(/"clients":3/);
  north.signalAll('SIGSTOP');
  await server.sees(/"clients":2.*\n.*"clients":2/);
  north.signalAll('SIGCONT');
  expect(await server.sees(/"clients":2.*\n.*"clients":3/)).toBeTruthy();
});

test('the server explains a bad address, and a port in use', async () => {
  const { cwd, address } = await deployment();
  const listen = (where) => covey(['server', 'job.yaml', '--out', 'other', '--listen', where], { cwd });
  expect(await listen('nowhere')).toMatchObject({ status: 2, stderr: expect.stringContaining('is not an address') });
  expect(await listen(address)).toMatchObject({ status: 2, stderr: expect.stringContaining('the port is in use') });
});
