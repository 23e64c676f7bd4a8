import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { covey, sets, simulated, start } from '../support/cli.js';
import { filesUnder, fruitCsv, scratch, snapshot } from '../support/files.js';
import { startMockMlflow, stepsOf } from '../support/mock-mlflow.js';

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

/** The example's method, which also fails in any client that can see MLflow's token. */
const WATCHFUL_MEDIAN = readFileSync(packagePath('examples', 'median.mjs'), 'utf8').replace(
  'const trained =',
  "if (process.env.MLFLOW_TRACKING_TOKEN) throw new Error('A client has the token.');\nconst trained =",
);

test('covey experiment sweeps a plugin, outlasts a trial that diverges, resumes after a kill, and fills a tracker in', async () => {
  const cwd = scratch({
    'project/fruit.csv': fruitCsv(120, 1),
    'project/median.mjs': WATCHFUL_MEDIAN,
    'project/sweep.yaml': `
seeds: [1]
job:
  data.path: fruit.csv
  rounds: 2
  model: linear
  method: median
  clients.count: 2
  train: { batchSize: 2, optimizer: { name: sgd, weightDecay: 0.01 } }
grid: { train.optimizer.lr: [0.1, 1e6, 0.001] }`,
  });
  const args = ['experiment', 'project/sweep.yaml', '--plugin', 'project/median.mjs', '--parallel', '1', '--json'];
  const first = start(args, { cwd });
  const [, firstFolder] = await first.sees(/1\/3 .* (runs\S+)\n/);
  first.signalAll('SIGKILL');
  await first.exited;
  const firstModel = snapshot(join(cwd, firstFolder))['model.safetensors'];

  const mlflow = await startMockMlflow();
  const env = { MLFLOW_TRACKING_TOKEN: 'sesame' };
  const { status, stdout, stderr, done } = await covey([...args, '--mlflow', mlflow.url], { cwd, env });
  expect(status).toBe(1);
  expect(stderr).toMatch(/covey: 1 of 3 trials failed.*diverged/);
  expect(snapshot(join(cwd, firstFolder))['model.safetensors']).toBe(firstModel);

  const [fast, diverged, slow] = done.trials;
  expect(diverged.failure).toContain('diverged');
  expect(done.cells[0].comparisons[1].differences.accuracy.mean).toBe(fast.values.accuracy - slow.values.accuracy);
  expect(readFileSync(join(cwd, done.csvPath), 'utf8')).toContain(`all,${slow.arm},1,${slow.values.accuracy},`);
  expect(readFileSync(join(cwd, done.reportPath), 'utf8')).toContain(JSON.stringify(done.cells));

  expect(mlflow.experiments).toEqual(['sweep']);
  expect(mlflow.runs.map((run) => [run.name, run.status, stepsOf(run, 'accuracy')])).toEqual([
    ['train.optimizer.lr=0.1, seed 1', 'FINISHED', [1, 2]],
    ['train.optimizer.lr=0.001, seed 1', 'FINISHED', [1, 2]],
  ]);
  expect(mlflow.events[0].authorization).toBe('Bearer sesame');
  const written = filesUnder(cwd).map((name) => readFileSync(join(cwd, name), 'latin1'));
  expect([stdout, stderr, ...written].filter((text) => text.includes('sesame'))).toEqual([]);
});
