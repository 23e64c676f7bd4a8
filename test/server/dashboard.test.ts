import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { callAdmin, getDashboardLinks } from '../../server/access/admin-client.js';
import { packagePath } from '../../shared/node/files.js';
import { failing, frozenFrom, gate, serve, tally } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { startTestQueue } from '../support/queue.js';
import { createVirtualClock } from '../support/virtual-clock.js';

/** So that no session expires while a test advances the clock. */
const heartbeatMs = 3_600_000;

async function get({ out }, path) {
  const { url, token } = await getDashboardLinks(out);
  return fetch(new URL(path, url), { headers: { authorization: `Bearer ${token}` } });
}

const readOverview = async (server, query = '') => (await get(server, `/overview?${query}`)).json();

/** Resolves, once the server has ended the stream, with all that it sent. */
const readUpdates = async (response) =>
  [...(await response.text()).matchAll(/^data: (.*)$/gm)].map(([, json]) => JSON.parse(json));

test.each([
  ['finished', 2, (_, thaw) => thaw()],
  ['cancelled', 1, ({ out }) => callAdmin(out, 'CancelJob', {})],
  ['failed', 1, (server) => server.fail(new Error('The disk is full.'))],
  ['interrupted', 1, (server) => server.close()],
])('the last update of a server that exits says that its run %s', async (state, round, end) => {
  const server = await serve({ rounds: 2, clients: { count: 1 } }, { method: tally() });
  const thawed = gate();
  const client = server.client('a', { wrap: frozenFrom(2, thawed.opened) });
  await server.sees({ event: 'round' });
  expect((await fetch(`http://${server.address}/updates`)).status).toBe(401);
  const response = await get(server, '/updates');
  await end(server, thawed.open);
  await server.finished.catch(client.kill);
  await server.close();

  const updates = await readUpdates(response);
  expect(updates.at(-1)).toMatchObject({
    isLast: true,
    jobs: [{ state, round }],
    report: { state, round, clients: [{ name: 'a', state: 'took part' }] },
  });
  expect(updates.flatMap(({ report }) => report.history.map((summary) => summary.round))).toEqual(
    [1, 2].slice(0, round),
  );
});

test('a stalled round names its stragglers, quorum and deadline, and still does when it is drawn again', async () => {
  const clock = createVirtualClock();
  const job = { rounds: 2, clients: { count: 3, quorum: 2, deadlineSeconds: 60 } };
  const server = await serve(job, { method: tally(), clock, heartbeatMs });
  server.client('a');
  for (const id of 'bc') server.client(id, { wrap: frozenFrom(2) });
  await server.sees({ event: 'answered', round: 2 });

  clock.advance(15_000);
  const { report } = await readOverview(server);
  expect(report.wait).toMatchObject({
    round: 2,
    needed: 1,
    task: { name: 'count', asked: 3, accepted: 1, quorum: 2, secondsLeft: 45 },
    missing: ['b', 'c'].map((name) => ({ name, state: 'straggler' })),
    next: expect.stringContaining('it goes on if 2 have answered'),
  });
  expect(report.timeline.lanes.map(({ straggler }) => straggler)).toEqual([false, true, true]);

  clock.advance(45_000);
  await server.sees({ event: 'waiting', round: 2 });
  expect((await readOverview(server)).report.wait).toMatchObject({
    task: { secondsLeft: 0 },
    next: expect.stringContaining('drawn again with 1 more client'),
  });

  server.client('d', { wrap: frozenFrom(2) });
  await server.sees({ event: 'answered', round: 2 }, 2);
  const { wait, warnings } = (await readOverview(server)).report;
  expect(wait).toMatchObject({ task: { secondsLeft: 120 }, missing: [{ name: 'd' }] });
  expect(warnings.listed).toMatchObject([{ round: 2, message: expect.stringContaining('b, c did not answer') }]);
});

test("a site's scores stay between evaluations", async () => {
  const server = await serve({ rounds: 5, model: 'linear', clients: { count: 1 }, evaluate: { every: 2 } });
  server.client('a', { wrap: frozenFrom(4) });
  const scored = await server.sees({ event: 'round', round: 2 });
  const unscored = await server.sees({ event: 'round', round: 3 });
  expect(unscored.clientMetrics.a?.accuracy).toBeUndefined();
  const { report, jobs } = await readOverview(server);
  expect(report.clients[0].metrics.accuracy).toBe(scored.clientMetrics.a.accuracy);
  expect(jobs[0].headline).toMatchObject({ name: 'accuracy', value: scored.metrics.accuracy });
});

test("a job that release 0.1.0 finished can be opened, and a damaged one does not hide the queue's others", async () => {
  const copyQueue = () => {
    const out = scratch();
    cpSync(packagePath('test', 'fixtures', 'release-0.1.0', 'queue', 'server'), out, { recursive: true });
    return out;
  };
  const queue = await startTestQueue({}, { out: copyQueue() });
  const { report } = await readOverview(queue, 'job=finished-job');
  const lines = readFileSync(join(queue.out, 'jobs', 'finished-job', 'metrics.jsonl'), 'utf8')
    .trim()
    .split('\n');
  expect(report).toMatchObject({ state: 'finished', round: lines.length, clients: [{ name: 'north' }] });
  expect(report.history.map(({ metrics }) => metrics)).toEqual(lines.map((line) => JSON.parse(line).metrics));

  for (const damage of [rmSync, (path) => writeFileSync(path, ''), (path) => writeFileSync(path, 'not a database')]) {
    const out = copyQueue();
    damage(join(out, 'jobs', 'finished-job', 'run.sqlite'));
    const overview = await readOverview(await startTestQueue({}, { out }), 'job=finished-job');
    expect(overview.report).toMatchObject({ state: 'finished', round: lines.length, history: [] });
    expect(overview.report.warnings.listed[0].message).toMatch(/cannot be shown.*run\.sqlite/);
    expect(overview.jobs).toHaveLength(2);
  }
});

test('a queue keeps the refusals of the round that failed a job', async () => {
  const queue = await startTestQueue({
    rounds: 1,
    model: 'linear',
    clients: { count: 1 },
    schedule: { graceSeconds: 0 },
  });
  await queue.submit('refused');
  await queue.submit('next', { clients: { count: 2 } });
  const helper = await serve({});
  helper.client('a', { address: await queue.invite(1, { name: 'a' }), wrap: failing });
  await queue.sees({ event: 'began', job: 'next' });
  expect((await readOverview(queue, 'job=refused')).report).toMatchObject({
    state: 'failed',
    refusals: [{ client: 'a', task: 'train', reason: 'it is gone' }],
  });
});
