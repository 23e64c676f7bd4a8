import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folderStorage } from '../../client/node/state-folder.js';
import { policySchema, SitePolicy } from '../../client/policy/policy.js';
import { recordPosition } from '../../client/policy/privacy-ledger.js';
import { openSpendingStore } from '../../client/state/storage.js';
import { computeEpsilon } from '../../federation/privacy/epsilon.js';
import { range } from '../../shared/math.js';
import { gate, serve } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';

const server = { data: join(scratch({ 'public.csv': fruitCsv(30, 9) }), 'public.csv') };
const job = { rounds: 10, model: 'linear', clients: { count: 1 }, server, privacy: { dp: { epsilon: 8 } } };

/** A site that keeps its ledger and its key from one server to the next. */
function createSite(budget) {
  const state = scratch();
  const homes = scratch();
  const ledger = openSpendingStore(folderStorage(state));
  const policy = () => new SitePolicy(policySchema.parse({ budget }), ledger);
  return {
    ledger,
    path: join(state, 'privacy-spent.json'),
    spent: async () => Object.values(await ledger.read()).map(({ epsilon }) => epsilon),
    async join(jobToServe, out, options) {
      const run = await serve(jobToServe, { out, homes });
      return { run, client: run.client('a', { policy: policy(), ...options }) };
    },
  };
}

/** Stops both sides once the site has sent its reply in `round`, which the server never gets. */
async function crashIn(round, site, out, jobToServe = job) {
  const sent = gate();
  const wrap = (transport) => ({
    ...transport,
    submit: (request) =>
      request.assignmentId.startsWith(`${round}-`)
        ? (sent.open() ?? Promise.reject(new Error('lost')))
        : transport.submit(request),
  });
  const { run, client } = await site.join(jobToServe, out, { wrap });
  await sent.opened;
  await client.done.catch(() => {});
  await run.close();
}

async function finish(site, out, jobToServe = job) {
  const { run, client } = await site.join(jobToServe, out);
  await client.done;
  const { last } = await run.finished;
  await run.close();
  return last.metrics;
}

const newFolder = () => join(scratch(), 'run');
const epsilonOf = (count, { noiseMultiplier }) => computeEpsilon([{ q: 1, noiseMultiplier, count }], 1e-5);

test('a job that takes the whole budget resumes after crashes, in round 1 too', async () => {
  const site = createSite({ epsilon: 8 });
  const out = newFolder();
  for (const round of [1, 1, 4]) await crashIn(round, site, out);
  await finish(site, out);
  expect(await site.spent()).toEqual([expect.closeTo(8, 4)]);
});

test('a job that is abandoned costs only what the site answered', async () => {
  const site = createSite({ epsilon: 8 });
  await crashIn(2, site, newFolder(), { ...job, privacy: { dp: { noiseMultiplier: 4 } } });
  expect(await site.spent()).toEqual([epsilonOf(2, { noiseMultiplier: 4 })]);
});

/** Backs the run up after round 1, finishes it, and restores the backup. */
async function finishAndRestore(site) {
  const [out, backup] = [newFolder(), newFolder()];
  await crashIn(2, site, out);
  cpSync(out, backup, { recursive: true });
  const metrics = await finish(site, out);
  rmSync(out, { recursive: true });
  cpSync(backup, out, { recursive: true });
  return { out, metrics };
}

test('the rounds that a restore repeats are counted again', async () => {
  const site = createSite({ epsilon: 100 });
  const { out, metrics } = await finishAndRestore(site);
  await finish(site, out);
  expect(await site.spent()).toEqual([expect.closeTo(epsilonOf(19, metrics), 6)]);
});

test('a site declines the first reply that would pass its budget, and the operator is told', async () => {
  const site = createSite({ epsilon: 8 });
  const { out } = await finishAndRestore(site);
  const { run, client } = await site.join(job, out);
  await expect(client.done).rejects.toThrow('with the rounds that were repeated');
  expect((await run.sees({ event: 'declined' })).reason).toContain('its budget has 8 left');
  expect(run.matching({ event: 'answered' })).toEqual([]);
  expect(await site.spent()).toEqual([expect.closeTo(8, 4)]);
});

test('raising rounds does not make the rounds cheaper', async () => {
  const site = createSite();
  const out = newFolder();
  await crashIn(2, site, out);
  await finish(site, out, { ...job, rounds: 40 });
  expect(await site.spent()).toEqual([expect.closeTo(8, 4)]);
});

test('a ledger of format 1 keeps its charges, and counts on from where its run stands', async () => {
  const site = createSite();
  const { out, metrics } = await finishAndRestore(site);
  const [runId] = Object.keys(await site.ledger.read());
  const runs = { [runId]: { epsilon: 8, delta: 1e-5 }, other: { epsilon: 2, delta: 1e-5 } };
  writeFileSync(site.path, JSON.stringify({ format: 1, runs }));
  const backup = newFolder();
  cpSync(out, backup, { recursive: true });
  await finish(site, out);
  expect(await site.spent()).toEqual([expect.closeTo(8, 4), 2]);
  await finish(site, backup);
  expect(await site.spent()).toEqual([expect.closeTo(epsilonOf(19, metrics), 6), 2]);
});

test('a ledger in which a digit has changed is refused', async () => {
  const site = createSite();
  await site.ledger.write({ run: { epsilon: 7, delta: 1e-5 } });
  writeFileSync(site.path, readFileSync(site.path, 'utf8').replace('"epsilon":7', '"epsilon":3'));
  await expect(site.ledger.read()).rejects.toThrow('privacy-spent.json is damaged');
});

test('a restore of a sampled run costs the rounds from the backup to the last that the budget allows', async () => {
  const dp = { epsilon: 4, noiseMultiplier: 2 };
  const { run } = await serve({ ...job, rounds: 'forever', clients: { count: 4, perRound: 2 }, privacy: { dp } });
  const { instance } = run.inputs.buildMethod(run.schema);
  const sampledEpsilon = (count) => computeEpsilon([{ q: 0.5, noiseMultiplier: 2, count }], 1e-5);
  const lastRound = range(100).findLast((count) => sampledEpsilon(count) <= dp.epsilon);
  const atEnd = recordPosition(undefined, instance, { round: lastRound, startIds: [] });
  expect(atEnd).toMatchObject({ epsilon: 4, delta: 1e-5 });
  const restored = recordPosition(atEnd, instance, { round: lastRound - 1, startIds: [] });
  expect(restored).toMatchObject({ epsilon: 4 + sampledEpsilon(1), delta: 2e-5 });
});
