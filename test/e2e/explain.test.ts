import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { computeEpsilon } from '../../federation/privacy/epsilon.js';
import { total } from '../../shared/math.js';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { covey, sets, simulated } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';

const files = {
  'job.yaml': `
rounds: 2
model: linear
data: { path: fruit.csv, label: fruit, partition: { name: column, column: farm } }
privacy: { secureAggregation: true, dp: { epsilon: 8 } }`,
  'fruit.csv': fruitCsv(90, 1, { columns: ['grams', 'acid', 'farm', 'fruit'] }),
};

const explain = (cwd, ...flags) => covey(['explain', 'job.yaml', '--json', ...flags], { cwd });

test('explain has the clients, model, noise and warnings of the simulation, where the data decides them', async () => {
  const cwd = scratch(files);
  const [explanation] = (await explain(cwd)).events;
  const { events } = await simulated(cwd, 'job.yaml', '--out', 'run', '--workers', '1');

  const lastRound = events.findLast(({ event }) => event === 'round');
  expect(explanation).toMatchObject({ simulated: true, clients: lastRound.clients, perRound: 3, standIn: false });
  expect(explanation.secureAggregation).toEqual({ neighbours: 2, threshold: 3, survivors: 3 });
  expect(explanation.dp.noiseMultiplier).toBe(lastRound.metrics.noiseMultiplier);
  const { tensors } = decodeSafetensors(readFileSync(join(cwd, 'run', 'model.safetensors')));
  expect(explanation.fields[0].values).toBe(total(Object.values(tensors).map(({ data }) => data.length)));
  const warnings = events.filter(({ event }) => event === 'warning').map(({ message }) => message);
  expect(warnings).toEqual(expect.arrayContaining(explanation.cautions));
});

test('explain samples from the clients that the data makes', async () => {
  const { events } = await explain(
    scratch(files),
    ...sets({ 'clients.perRound': 2, 'privacy.secureAggregation': false }),
  );
  const { noiseMultiplier } = events[0].dp;
  expect(computeEpsilon([{ q: 2 / 3, noiseMultiplier, count: 2 }], 1e-5)).toBeCloseTo(8, 2);
});

test('explain refuses a job that the data makes impossible, as simulate does', async () => {
  const { status, stderr } = await explain(scratch(files), ...sets({ 'clients.count': 5 }));
  expect(status).toBe(2);
  expect(stderr).toContain('the column to split by has 3 values');
});

test("with a site's data, explain describes a deployment", async () => {
  const { stdout } = await covey(['explain', 'job.yaml', '--data', 'fruit.csv'], { cwd: scratch(files) });
  expect(stdout).toContain('A deployment of this job has 10 clients.');
});
