// Imported models between release 0.1.0 and today's code.

import { join } from 'node:path';
import { serve } from 'covey-fl/server';
import { expect, onTestFinished, test } from 'vitest';
import { buildRelease, findCli } from '../../scripts/release.mjs';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { sets, start } from '../support/cli.js';
import { scratch } from '../support/files.js';

const releasedCli = findCli(buildRelease());
const fixture = (...path) => packagePath('test', 'fixtures', 'onnx', ...path);

const tableOf = (width) =>
  [
    [...range(width).map((column) => `c${column}`), 'label'],
    ...range(20).map((row) => [...range(width).map((column) => Math.sin(row * width + column)), row % 2 ? 'a' : 'b']),
  ].join('\n');

async function joinWithReleasedClient(model, width) {
  const options = { out: join(scratch(), 'run'), listen: '127.0.0.1:0', inviteOnly: true, backend: 'cpu' };
  const server = await serve({ rounds: 1, model: { name: 'onnx', ...model }, clients: { count: 1 } }, options);
  onTestFinished(() => server.close());
  const args = [
    'client',
    await server.invite({ name: 'old' }),
    '--data',
    'rows.csv',
    '--state',
    'state',
    '--backend',
    'cpu',
  ];
  const cwd = scratch({ 'rows.csv': tableOf(width) });
  return { server, client: await start(args, { main: releasedCli, cwd }).exited };
}

test.each([
  ['forecaster', 15],
  ['unet', 256],
])('a released client trains %s, which the release could not import', async (name, width) => {
  const { server, client } = await joinWithReleasedClient({ from: fixture(`${name}.onnx`) }, width);
  expect(client.status, client.stderr).toBe(0);
  expect((await server.finished).rounds).toBe(1);
});

test('a released client is told to upgrade for a network of format 2', async () => {
  const { client } = await joinWithReleasedClient({ from: fixture('unet.onnx'), networkFormat: 2 }, 256);
  expect(client.status).toBe(2);
  expect(client.stderr).toMatch(/upgrade/i);
});

test('a run that the release began resumes, although its model is now traced differently', async () => {
  const cwd = scratch({ 'rows.csv': tableOf(2) });
  const job = { model: fixture('pitfalls', 'sigmoid.onnx'), 'data.path': 'rows.csv', 'clients.count': 1 };
  for (const [rounds, main] of [[1, releasedCli], [2]]) {
    const args = ['simulate', '--out', 'run', '--backend', 'cpu', '--workers', '1', ...sets({ ...job, rounds })];
    const { status, stderr } = await start(args, { main, cwd }).exited;
    expect(status, stderr).toBe(0);
  }
});
