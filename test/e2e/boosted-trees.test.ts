import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parse } from 'csv-parse/sync';
import { expect, onTestFinished, test } from 'vitest';
import { createClient } from '../../dist/client/node/index.js';
import { packagePath } from '../../shared/node/files.js';
import { covey, simulated, start } from '../support/cli.js';
import { serve } from '../support/federation.js';
import { scratch } from '../support/files.js';

const EXAMPLE = packagePath('examples', 'boosted-trees.yaml');
const LOANS = packagePath('examples', 'loans.csv');
const cpu = ['--backend', 'cpu'];

test('the example stops early, and a site scores its model as a local file does', async () => {
  const cwd = scratch();
  const { done, events } = await simulated(cwd, EXAMPLE, '--out', 'run', '--set', 'privacy.secureAggregation=false');
  expect(done.rounds).toBeLessThan(40);
  expect(done.metrics.auc).toBeGreaterThan(0.8);
  const { rows } = events.find(({ event }) => event === 'table');
  expect(parse(readFileSync(join(cwd, 'run', 'importance.csv')), { cast: true, from: 2 })).toEqual(rows);

  const settings = ['--set', 'data.testFraction=0', '--set', 'clients.count=1'];
  const server = start(
    ['evaluate', 'run', '--listen', '127.0.0.1:0', '--out', 'scores', ...settings, '--json', ...cpu],
    { cwd },
  );
  const [, address] = await server.sees(/Listening on (\S+)\. /);
  const [acrossSites, local] = await Promise.all([
    server.exited,
    covey(['evaluate', 'run', '--data', LOANS, '--json', ...cpu], { cwd }),
    covey(['client', address, '--data', LOANS, '--state', 'site', ...cpu], { cwd }),
  ]);
  expect(acrossSites.events.at(-1)?.metrics.loss, acrossSites.stderr).toBeCloseTo(local.events.at(-1).metrics.loss, 5);
});

test('a simulation prints the same modelSha256 however it splits the rows', async () => {
  const job = { method: { name: 'boosted-trees', maxDepth: 2 }, rounds: 2, data: { path: LOANS } };
  const cwd = scratch({ 'job.yaml': JSON.stringify(job) });
  const hashOf = async (count) =>
    (await simulated(cwd, 'job.yaml', '--out', `run-${count}`, '--set', `clients.count=${count}`)).done.modelSha256;
  expect(await hashOf(3)).toBe(await hashOf(1));
});

test("an app's client trains trees, and predicts offline as the command does", async () => {
  const method = { name: 'boosted-trees', maxDepth: 2, maxBins: 16 };
  const server = await serve({ method, rounds: 3, clients: { count: 1 } });
  const client = createClient({ state: scratch(), backend: 'cpu', data: LOANS });
  onTestFinished(() => client.close());
  await client.join(server.address);
  await server.close();
  const cwd = scratch({ 'new.csv': 'age,income,amount,purpose,years_employed\n22,20,18,debts,\n50,90,4,yacht,20\n' });
  const { events } = await covey(['predict', server.out, '--data', 'new.csv', '--json', ...cpu], { cwd });
  const predictions = await client.predict([
    { age: 22, income: 20, amount: 18, purpose: 'debts', years_employed: null },
    { age: 50, income: 90, amount: 4, purpose: 'yacht', years_employed: 20 },
  ]);
  expect(predictions).toEqual(events.map(({ label, probability }) => ({ label, probability })));
  expect(predictions[0].probability).not.toBe(predictions[1].probability);
});

test("a plugin's own model is exported only with its plugin", async () => {
  const builtIns = pathToFileURL(packagePath('dist', 'methods', 'load-built-in.js'));
  const cwd = scratch({
    'mine.mjs': `import { loadBuiltInMethod } from '${builtIns}';
      export default { ...(await loadBuiltInMethod('boosted-trees')), name: 'mine' };`,
    'job.yaml': JSON.stringify({
      method: { name: 'mine', maxDepth: 1 },
      rounds: 1,
      data: { path: LOANS },
      clients: { count: 1 },
    }),
  });
  await simulated(cwd, 'job.yaml', '--out', 'run', '--plugin', 'mine.mjs');
  expect((await covey(['export', 'run'], { cwd })).stderr).toContain('needs the method "mine". If a plugin adds it');
  expect((await covey(['export', 'run', '--plugin', 'mine.mjs'], { cwd })).stdout).toContain(
    'Out: "probabilities" and "label"',
  );
});

test('init offers trees for a table, and explain says what the job that it then writes reveals', async () => {
  const cwd = scratch();
  expect((await covey(['init', LOANS, '--out', 'network.yaml'], { cwd })).stdout).toContain(
    '--set method=boosted-trees',
  );
  await covey(['init', LOANS, '--set', 'method=boosted-trees'], { cwd });
  const { stdout, stderr } = await covey(['explain', 'job.yaml'], { cwd });
  expect(stdout, stderr).toContain("A bin with one row in it shows that row's label");
});
