import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { covey, sets, simulated } from '../support/cli.js';
import { fruitCsv, scratch, snapshot } from '../support/files.js';

test('an experiment prints the mean and spread of its runs, draws their curves, and does not run them twice', async () => {
  const plan =
    'title: Fruit\nseeds: [1, 2]\njob: { dataset: fruit.csv, rounds: 2, model: linear, clients.count: 2 }\narms: { a: { method: fedavg }, b <c>: { method: local } }';
  const cwd = scratch({ 'fruit.csv': fruitCsv(200, 1), 'plan.yaml': plan });
  const run = () =>
    covey(['plan.yaml', '--out', 'out'], { cwd, main: packagePath('dist', 'experiments', 'src', 'main.js') });
  const { stdout } = await run();

  const alone = async (seed) =>
    100 *
    (await simulated(cwd, ...sets({ seed, rounds: 2, model: 'linear', 'clients.count': 2, 'data.path': 'fruit.csv' })))
      .done.metrics.accuracy;
  const one = await alone(1);
  const two = await alone(2);
  expect(stdout).toContain(
    `| a | ${((one + two) / 2).toFixed(1)} ± ${(Math.abs(one - two) / Math.SQRT2).toFixed(1)} |`,
  );
  const svg = readFileSync(join(cwd, 'out', 'plan.svg'), 'utf8');
  expect(svg.match(/stroke-width="2"/g)).toHaveLength(4);
  expect(svg).toContain('b &lt;c>');

  const before = snapshot(join(cwd, 'out'));
  expect((await run()).stdout).toBe(stdout);
  expect(snapshot(join(cwd, 'out'))).toEqual(before);
});

test('trials begin from the model that a start made for their seed', async () => {
  const job = { dataset: 'fruit.csv', rounds: 1, model: 'linear', 'clients.count': 2 };
  const still = { 'model.from': '$taught/model.safetensors', 'train.optimizer.lr': 1e-12 };
  const taught = { 'train.epochs': 20 };
  const plan = {
    title: '',
    seeds: [1, 2],
    metrics: ['loss'],
    starts: { taught: { ...job, ...taught } },
    job,
    arms: { still, taught },
  };
  const cwd = scratch({ 'fruit.csv': fruitCsv(200, 1), 'plan.yaml': JSON.stringify(plan) });
  const { stdout } = await covey(['plan.yaml'], { cwd, main: packagePath('dist', 'experiments', 'src', 'main.js') });
  const [, figure] = /\| still \| (\d.*)/.exec(stdout);
  expect(stdout).toContain(`| taught | ${figure}`);
  expect(readdirSync(join(cwd, 'runs', 'experiments', 'trials'))).toHaveLength(4);
});
