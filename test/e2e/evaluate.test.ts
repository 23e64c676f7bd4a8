import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { auc } from '../../datasets/metrics.js';
import { covey, simulated, start } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';
import { ORACLE, toCsv, writeIdentityModel } from '../support/known-outputs.js';

const known = ORACLE.cases['two classes'];
const cpu = ['--backend', 'cpu'];

test('evaluate prints the metrics of a file with their intervals, and its confusion matrix', async () => {
  const cwd = scratch({ 'rows.csv': toCsv(known) });
  const { stdout, stderr } = await covey(['evaluate', writeIdentityModel(known), '--data', 'rows.csv', ...cpu], {
    cwd,
  });
  const [value, low, high] = ['auc', 'aucLow', 'aucHigh'].map((name) => known.metrics[name].toFixed(4));
  expect(stdout, stderr).toMatch(new RegExp(`auc +${value}\n +95% interval +${low} to ${high}\n`));
  expect(stdout).toMatch(new RegExp(`1 +${known.confusion[1].join(' +')}\n`));
});

test("predict --probabilities has a column for each class, which ranks the rows as the model's AUC says", async () => {
  const cwd = scratch({ 'rows.csv': toCsv(known) });
  const args = ['predict', writeIdentityModel(known), '--data', 'rows.csv', '--probabilities', ...cpu];
  const rows = parse((await covey(args, { cwd })).stdout, { columns: true });
  expect(Object.keys(rows[0])).toEqual(['label', 'probability', 'probability_0', 'probability_1']);
  const risks = Float64Array.from(rows, (row) => Number(row.probability_1));
  expect(auc(known.labels, risks)).toBeCloseTo(known.metrics.auc, 10);
});

test.each([
  [['evaluate'], 'two classes', 'Give either --data, or to ask real sites both --listen and --out.'],
  [['evaluate', '--data', 'rows.csv', '--label', 'z'], 'two classes', 'the label is "z", but no column has that name.'],
  [['predict', '--data', 'rows.csv', '--probabilities'], 'regression', '--probabilities needs classes'],
])('%j is refused', async ([command, ...flags], name, message) => {
  const cwd = scratch({ 'rows.csv': toCsv(ORACLE.cases[name]) });
  const { status, stderr } = await covey([command, writeIdentityModel(ORACLE.cases[name]), ...flags, ...cpu], { cwd });
  expect(stderr).toContain(message);
  expect(status).toBe(2);
});

test("evaluate across sites gives the scores of the sites' files in one place, and trains nothing", async () => {
  const [a, b] = [fruitCsv(40, 2), fruitCsv(15, 3)];
  const cwd = scratch({
    'job.yaml': 'rounds: 1\nmodel: linear\ndata: { path: train.csv }\nclients: { count: 2 }\n',
    'train.csv': fruitCsv(60, 1),
    'a.csv': a,
    'b.csv': b,
    'both.csv': `${a.trimEnd()}${b.slice(b.indexOf('\n'))}`,
  });
  await simulated(cwd, 'job.yaml', '--out', 'run');
  const flags = ['--listen', '127.0.0.1:0', '--out', 'scores', '--set', 'data.testFraction=0', '--json', ...cpu];
  const server = start(['evaluate', 'run', ...flags], { cwd });
  const [, address] = await server.sees(/Listening on (\S+)\. /);
  const joinAs = (name) =>
    covey(['client', address, '--data', `${name}.csv`, '--name', name, '--state', name, ...cpu], { cwd });
  const [acrossSites, local, ...sites] = await Promise.all([
    server.exited,
    covey(['evaluate', 'run', '--data', 'both.csv', '--json', ...cpu], { cwd }),
    joinAs('a'),
    joinAs('b'),
  ]);
  for (const { status, stderr } of [acrossSites, local, ...sites]) expect(status, stderr).toBe(0);
  const [result] = acrossSites.events;
  expect(result.metrics.testRows).toBe(55);
  expect(result.clientMetrics.b.examples).toBe(15);
  expect(result.confusion).toEqual(local.events[0].confusion);
  expect(result.metrics.loss).toBeCloseTo(local.events[0].metrics.loss, 6);
  expect(existsSync(join(cwd, 'scores', 'model.safetensors'))).toBe(false);
});
