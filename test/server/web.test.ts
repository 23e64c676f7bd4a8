import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createWebTransport } from '../../client/browser/web-transport.js';
import { parseInvitation } from '../../federation/invitation.js';
import { callAdmin, getDashboardLinks } from '../../server/access/admin-client.js';
import { serveQueue } from '../../server/index.js';
import { escapeUntrustedCsvCell } from '../../shared/csv-cell.js';
import { failing, gate, serve, tally, totalOf } from '../support/federation.js';
import { scratch } from '../support/files.js';

const link = async ({ out }, terms) =>
  (await callAdmin(out, 'Invite', { uses: 3, validSeconds: 60, forBrowser: true, ...terms })).invitation;
const linesOf = (path) =>
  readFileSync(path, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

test('a client on gRPC-Web shares a secure sum of several chunks with two on gRPC', async () => {
  const server = await serve(
    { rounds: 2, clients: { count: 3 }, privacy: { secureAggregation: true } },
    { method: tally({ length: 300_000 }) },
  );
  const address = await link(server);
  const web = server.client('a', {
    address,
    dial: () => createWebTransport(parseInvitation(address)),
    wantsModel: true,
  });
  for (const id of 'bc') server.client(id, { address });
  expect(await totalOf(server)).toBe(222);
  expect((await web.done).model.length).toBeGreaterThan(1_200_000);
});

test('gRPC-Web takes invited sites only, also on loopback, and from allowed origins only', async () => {
  const server = await serve({}, { allowOrigins: ['https://app.example/'] });
  const transport = createWebTransport(parseInvitation(server.address));
  transport.authorise('k'.repeat(32));
  await expect(transport.getJob({ protocolVersion: 1 })).rejects.toThrow('invited sites only');

  const from = async (origin, method) => {
    const request = {
      method,
      headers: { origin, 'content-type': 'application/grpc-web+proto' },
      body: method === 'POST' ? new Uint8Array(5) : undefined,
    };
    const { status, headers } = await fetch(`http://${server.address}/covey.v1.FederationService/Challenge`, request);
    return [status, headers.get('access-control-allow-origin')];
  };
  expect(await from('https://app.example', 'OPTIONS')).toEqual([204, 'https://app.example']);
  expect(await from(`http://${server.address}`, 'POST')).toEqual([200, `http://${server.address}`]);
  for (const origin of ['https://app.example.evil', 'http://app.example', 'null'])
    expect(await from(origin, 'POST')).toEqual([403, null]);
  await expect(serve({}, { allowOrigins: ['*'] })).rejects.toThrow('is not an origin');
  await expect(link(server, { address: 'covey.example:7433' })).rejects.toThrow('a certificate that browsers trust');
});

test('the server gives its pages to anyone, no other file, and its figures only for the token', async () => {
  const working = gate();
  const released = gate();
  const during = async ({ id, round }) => {
    if (id !== 'b' || round !== 2) return;
    working.open();
    await released.opened;
  };
  const log = join(scratch(), 'server.log');
  const server = await serve({ rounds: 2, clients: { count: 3, quorum: 2 } }, { method: tally({ during }), log });
  for (const id of 'abc') server.client(id, id === 'c' ? { wrap: failing } : {});
  await Promise.all([working.opened, server.sees({ event: 'answered', round: 2 }, 2)]);

  const { token } = await getDashboardLinks(server.out);
  const get = (path, bearer) =>
    fetch(`http://${server.address}${path}`, { headers: bearer && { authorization: `Bearer ${bearer}` } });
  const statuses = [
    '/join',
    '/dashboard',
    '/assets/worker.js',
    '/assets/..%2F..%2Fpackage.json',
    '/admin.json',
    '/overview',
    '/metrics',
  ];
  expect(await Promise.all(statuses.map(async (path) => (await get(path)).status))).toEqual([
    200, 200, 200, 404, 404, 401, 401,
  ]);
  const watcher = JSON.stringify({ ...JSON.parse(readFileSync(join(server.out, 'admin.json'), 'utf8')), token });
  await expect(callAdmin(scratch({ 'admin.json': watcher }), 'Invite', {})).rejects.toThrow('admin credential');

  const { report } = await (await get('/overview', token)).json();
  expect(report).toMatchObject({
    state: 'running',
    present: 3,
    history: [{ round: 1, refusals: [{ client: 'c', reason: 'it is gone' }] }],
  });
  expect(report.clients.map(({ state }) => state)).toEqual(['ready', 'working', 'ready']);
  expect((await (await get(`/overview?run=${report.runId}&after=1`, token)).json()).report.history).toEqual([]);
  expect(await (await get('/metrics', token)).text()).toMatch(
    /^covey_round\{run="run"\} 1$[\s\S]*^covey_clients_working\{run="run"\} 1$/m,
  );

  released.open();
  await server.finished;
  expect(linesOf(join(server.out, 'metrics.jsonl'))).toMatchObject(
    [1, 2].map((round) => ({ format: 1, round, clients: 2, bytesUp: expect.any(Number) })),
  );
  expect(linesOf(log).find(({ event }) => event === 'refused')).toMatchObject({
    level: 'warn',
    client: 'c',
    round: 1,
    time: expect.any(String),
  });
});

test("a queue's API runs one job after another, and rejects one that fails or is cancelled", async () => {
  const queue = await serveQueue({ out: scratch(), listen: '127.0.0.1:0', backend: 'cpu' });
  onTestFinished(() => queue.close());
  await expect(queue.run('typo', { round: 1 })).rejects.toThrow('Did you mean "rounds"');
  await expect(queue.run('unread', { server: { data: 'absent.csv' } })).rejects.toThrow('does not exist');
  const helper = await serve({});
  const finished = queue.run('first', { rounds: 1, clients: { count: 1 } });
  helper.client('a', { address: await queue.invite({ name: 'a' }) });
  expect(await finished).toMatchObject({ rounds: 1, modelPath: expect.stringContaining(join('jobs', 'first')) });
  expect(await queue.sites()).toMatchObject([{ name: 'a' }]);
  const waiting = queue.run('second', {}).catch(({ message }) => message);
  await expect.poll(() => queue.cancel('second').then(() => true)).toBe(true);
  expect(await waiting).toBe('The job was cancelled.');
});

test('a cell that a spreadsheet would run is made text, and a number is left alone', () => {
  expect(['=1+1', ' @SUM(A1)', '-1+cmd', '-1.5', 'a,"b"', '<script>'].map(escapeUntrustedCsvCell)).toEqual([
    "'=1+1",
    "' @SUM(A1)",
    "'-1+cmd",
    '-1.5',
    '"a,""b"""',
    '<script>',
  ]);
});
