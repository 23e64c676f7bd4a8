import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { formatSteps } from '../../cli/progress.js';
import { runFileSite } from '../../client/node/site.js';
import { parseInvitation } from '../../federation/invitation.js';
import { defineMethod, float32, task, tensors, z } from '../../methods/index.js';
import { callAdmin } from '../../server/access/admin-client.js';
import { engineOf } from '../support/engines.js';
import { gate, recorder, serve } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';

afterEach(() => vi.restoreAllMocks());

const STEPS = 6;

/** A method whose task reports its steps, of which every third takes 2 s by the clock, and then waits for `mayEnd`. */
function createSlowMethod(mayEnd, extraProgress) {
  let skippedMs = 0;
  const now = performance.now.bind(performance);
  vi.spyOn(performance, 'now').mockImplementation(() => now() + skippedMs);
  const weights = tensors({ w: { dtype: 'float32', shape: [1] } });
  const train = task({
    name: 'train',
    request: {},
    reply: { weights },
    weightedByRows: true,
    async run(_, { compute, data }) {
      for (let step = 1; step <= STEPS; step++) {
        skippedMs += step % 3 === 0 ? 2000 : 0;
        compute.onProgress({ step, steps: STEPS, loss: 1 / step, ...extraProgress });
      }
      await mayEnd;
      return { reply: { weights: { w: float32([0.5]) } }, weight: data.train.size };
    },
  });
  return defineMethod({
    name: 'slow',
    version: 1,
    summary: 'Takes its time.',
    options: z.strictObject({}),
    create: () => ({ tasks: [train], initial: () => ({}), round: (_, federation) => federation.mean(train, {}) }),
  });
}

async function joinAsSite(server, method, name = 'a') {
  const folder = scratch({ 'rows.csv': fruitCsv(20, 1) });
  const log = recorder();
  const done = runFileSite({
    name,
    invitation: parseInvitation(server.address),
    data: join(folder, 'rows.csv'),
    state: join(folder, 'state'),
    plugins: [method],
    engine: await engineOf('cpu'),
    onEvent: log.onEvent,
  });
  return { ...log, done };
}

async function startServer(job = {}, extraProgress = {}) {
  const mayEnd = gate();
  const method = createSlowMethod(mayEnd.opened, extraProgress);
  const server = await serve({ rounds: 1, clients: { count: 1 }, ...job }, { method, heartbeatMs: 250 });
  return { server, method, endTasks: mayEnd.open };
}

const listProgress = async ({ out }) => (await callAdmin(out, 'ListJobs', {})).jobs[0].progress;

test("a site's operator sees its steps and loss, throttled, and the server only the steps", async () => {
  const { server, method, endTasks } = await startServer();
  const site = await joinAsSite(server, method);
  const heard = await server.sees({ event: 'progress' });
  expect(site.matching({ event: 'progress' })).toMatchObject([
    { round: 1, task: 'train', step: 3, steps: STEPS, loss: 1 / 3 },
    { round: 1, task: 'train', step: 6, steps: STEPS, loss: 1 / 6 },
  ]);
  expect(heard).toEqual({ event: 'progress', round: 1, task: 'train', client: 'a', step: 6, steps: STEPS });
  expect(await listProgress(server)).toEqual([{ client: 'a', step: 6, steps: STEPS }]);
  endTasks();
  await site.done;
  expect(await listProgress(server)).toEqual([]);
});

test("a backbone's features are shown as rows, and not as steps", async () => {
  const { server, method, endTasks } = await startServer({}, { computingFeatures: true });
  const site = await joinAsSite(server, method);
  const shown = [await server.sees({ event: 'progress' }), ...(await listProgress(server))].map(formatSteps);
  expect(shown).toEqual(['computing features, row 6 of 6', 'computing features, row 6 of 6']);
  endTasks();
  await site.done;
});

test("the server hears a simulated client's loss too", async () => {
  const { server, endTasks } = await startServer();
  server.client('a');
  expect(await server.sees({ event: 'progress' })).toMatchObject({ step: 6, loss: 1 / 6 });
  endTasks();
});

test.each([
  ['secure aggregation', { secureAggregation: true }],
  ['differential privacy', { dp: { noiseMultiplier: 8, clipNorm: 1 } }],
])('under %s a site sends no progress, which would show its rows', async (_, privacy) => {
  const names = ['a', 'b', 'c'];
  const data = join(scratch({ 'rows.csv': fruitCsv(20, 1) }), 'rows.csv');
  const { server, method, endTasks } = await startServer({ privacy, clients: { count: 3 }, server: { data } });
  const sites = await Promise.all(names.map((name) => joinAsSite(server, method, name)));
  for (const site of sites) await site.sees({ event: 'progress', step: 6 });
  const update = vi.spyOn(server.run.progress, 'update');
  await vi.waitUntil(() => update.mock.calls.length > 2 * names.length, { timeout: 20_000 });
  expect(update.mock.calls.flatMap(([, reports]) => reports)).toEqual([]);
  endTasks();
  await Promise.all(sites.map(({ done }) => done));
});

test("a session cannot report another client's progress, or more steps than there are", async () => {
  const { server } = await startServer({ clients: { count: 2 } });
  const puppets = ['a', 'b'].map((id) => server.puppet(id));
  const [ofA, ofB] = await Promise.all(puppets.map((puppet) => puppet.next('assignment')));
  const { sessionId } = (await puppets[0].welcomed).value.welcome;
  const report = ({ clientId, id }, step) => ({ clientId, assignmentId: id, step, steps: 4 });
  await puppets[0].transport.heartbeat({ sessionId, progress: [report(ofB, 1), report(ofA, 2), report(ofA, 5)] });
  expect(await listProgress(server)).toEqual([{ client: 'a', step: 2, steps: 4 }]);
});
