import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { buildDifferenceTable, buildScoreTable } from '../../federation/experiment-summary.js';
import { packagePath } from '../../shared/node/files.js';
import { experimentSchema, readExperimentFile } from '../../simulations/experiments/experiment-file.js';
import { planTrials } from '../../simulations/experiments/plan.js';
import { checkReplacedSettings } from '../../simulations/experiments/replaced-settings.js';
import { runTrials } from '../../simulations/experiments/run-trials.js';
import { summarizeExperiment } from '../../simulations/experiments/summarize.js';
import { scratch } from '../support/files.js';

const readIn = (folder) => readExperimentFile(join(folder, 'sweep.yaml'), experimentSchema);
const read = (text) => readIn(scratch({ 'sweep.yaml': text }));
const planIn = async (folder, options) =>
  planTrials(await readIn(folder), { out: join(folder, 'out'), backend: 'cpu', ...options });
const plan = (text, options) => planIn(scratch({ 'sweep.yaml': text }), options);
const namesOf = (trials) => trials.map(({ run }) => run.name);

test('with no arms, the points of a grid are compared, and a job with no data builds on the default one', async () => {
  const trials = await plan('seeds: [7]\ngrid: { train.epochs: [1, 3], model.bias: [true, false] }');
  expect(trials.map(({ arm }) => arm)).toEqual([
    'train.epochs=1, model.bias=true',
    'train.epochs=1, model.bias=false',
    'train.epochs=3, model.bias=true',
    'train.epochs=3, model.bias=false',
  ]);
  expect(trials[2].run.job).toMatchObject({
    seed: 7,
    model: { bias: true },
    train: { epochs: 3, optimizer: { lr: 5 } },
  });
});

test("every arm runs at each point of the grid, and an arm's own grid makes arms", async () => {
  const text = `
seeds: [1]
grid: { train.epochs: [1, 3] }
arms:
  fedavg:
  fedprox: { method: fedprox, train: { batchSize: 4 }, grid: { method.mu: [0.1, 1] } }
compare: [[fedprox, fedavg]]`;
  expect((await read(text)).comparisons).toEqual([
    ['fedprox, method.mu=0.1', 'fedavg'],
    ['fedprox, method.mu=1', 'fedavg'],
  ]);
  const trials = await plan(text);
  expect(trials).toHaveLength(6);
  expect(trials[5].cell).toBe('train.epochs=3');
  expect(trials[5].run.job).toMatchObject({ method: { name: 'fedprox', mu: 1 }, train: { batchSize: 4, epochs: 3 } });
});

test("by default each point of the first arm's grid is compared with the other arms", async () => {
  expect((await read('arms: { a: { grid: { rounds: [1, 2] } }, b: {} }')).comparisons).toEqual([
    ['a, rounds=1', 'b'],
    ['a, rounds=2', 'b'],
  ]);
  expect((await read('arms: { a: { grid: { rounds: [1, 2] } } }')).comparisons).toEqual([
    ['a, rounds=1', 'a, rounds=2'],
  ]);
  expect((await read('grid: { rounds: [1, 2] }')).comparisons).toEqual([['rounds=1', 'rounds=2']]);
});

test("a grid's keys may come in any order", async () => {
  const [{ run }] = await plan('seeds: [1]\ngrid: { method.mu: [0.5], method: [fedprox] }');
  expect(run.job.method).toEqual({ name: 'fedprox', mu: 0.5 });
});

const OWN_JOB = 'job: { data: { path: a.csv, label: y }, train: { epochs: 3, optimizer: { name: adam, lr: 1 } } }\n';

test.each([
  [`${OWN_JOB}arms: { a: { train: { batchSize: 4 } } }`, 'drops train.epochs, train.optimizer.'],
  [`${OWN_JOB}arms: { a: { train: { epochs: 1, optimizer: adam } } }`, 'drops train.optimizer.lr.'],
  [`${OWN_JOB}arms: { a: { data: { path: b.csv } } }`, 'drops data.label.'],
  ['cells: { c: { method.mu: 1 } }\narms: { a: { method: fedprox } }', 'drops method.mu.'],
  ['arms: { a: { train: { epochs: 1 } } }', 'drops train.batchSize, train.optimizer.'],
])('%j warns that it %s', async (text, message) => {
  const warnings = checkReplacedSettings(await read(text));
  expect(warnings).toEqual([expect.stringContaining(message)]);
  expect(warnings[0]).toMatch(/^In "a", /);
});

test('dotted keys, another choice and a null drop nothing by surprise', async () => {
  const arms = 'arms: { a: { train.epochs: 1 }, b: { train.optimizer: sgd }, c: { train: null } }';
  expect(checkReplacedSettings(await read(OWN_JOB + arms))).toEqual([]);
});

test("a cell that drops the job's data is refused, and does not run on the default job's", async () => {
  const experiment = await read(`${OWN_JOB}cells: { skewed: {}, iid: { data: { partition: iid } } }`);
  expect(() => checkReplacedSettings(experiment)).toThrow(/in "iid, all": "data" is replaced .* drops data\.path/);
});

test('a path is relative to the file that names it, a null takes a key out, and --set wins', async () => {
  const folder = scratch({
    'jobs/job.yaml': 'data: { path: a.csv }\nrounds: 9\ncompression: int8',
    'sweep.yaml':
      'seeds: [1]\njob: jobs/job.yaml\narms: { a: {}, b: { data.path: b.csv, rounds: 4, compression: null } }',
  });
  const [a, b] = (await planIn(folder, { overrides: ['rounds=2'] })).map(({ run }) => run.job);
  expect(a).toEqual({ seed: 1, rounds: 2, compression: 'int8', data: { path: join(folder, 'jobs', 'a.csv') } });
  expect(b).toEqual({ seed: 1, rounds: 2, data: { path: join(folder, 'b.csv') } });
});

test("a run's name follows the content of its data and of its own plugin, and not their place", async () => {
  const median = readFileSync(packagePath('examples', 'median.mjs'), 'utf8');
  const folder = scratch({
    'sweep.yaml': 'seeds: [1]\njob: { data.path: rows.csv }\narms: { mine: { method: median }, fedavg: {} }',
    'rows.csv': 'x,y\n1,a\n',
    'median.mjs': median,
  });
  const list = async (place) => namesOf(await planIn(place, { plugins: [join(place, 'median.mjs')] }));
  const [mine, fedavg] = await list(folder);

  const moved = `${folder}-moved`;
  renameSync(folder, moved);
  expect(await list(moved)).toEqual([mine, fedavg]);

  writeFileSync(join(moved, 'median.mjs'), `${median}// Edited.\n`);
  expect(await list(moved)).toEqual([expect.not.stringMatching(mine), fedavg]);

  writeFileSync(join(moved, 'rows.csv'), 'x,y\n2,a\n');
  expect((await list(moved))[1]).not.toBe(fedavg);
});

test('the example is valid', async () => {
  const example = await readExperimentFile(packagePath('examples', 'experiments', 'median.yaml'), experimentSchema);
  const plugins = [packagePath('examples', 'median.mjs')];
  const trials = await planTrials(example, { out: scratch(), backend: 'cpu', plugins });
  expect(new Set(namesOf(trials)).size).toBe(12);
});

test("a start that fails is named in its trial's failure", async () => {
  const trials = await plan('seeds: [1]\nstarts: { warm: { data.path: no.csv } }\njob: { model.from: $warm/m }');
  const [{ failure }] = await runTrials(trials, { parallel: 1 });
  expect(failure.message).toMatch(/^It needs "start warm, seed 1", which failed: .*no\.csv/);
});

test.each([
  ['', 'an experiment is a set of keys'],
  ['title: x\narm: {}', 'line 2: arm: unknown key. Did you mean "arms"?'],
  ['seeds: [1, 1]', 'line 1: seeds: a seed is there twice'],
  ['job: 3', "job: it must be a set of keys, or a job file's path."],
  ['job: missing.yaml', 'missing.yaml: it does not exist'],
  [
    'grid:\n  train: { epochs: [1, 2] }',
    'line 2: grid.train: it must be a list of values. Write a nested key with dots',
  ],
  ['grid: { rounds: [1, 1] }', 'grid.rounds: a value is there twice'],
  ['grid: { seed: [1, 2] }', 'grid.seed: list seeds under "seeds"'],
  ['arms:\n  a: { seed: 1 }', 'line 2: arms.a.seed: list seeds under "seeds"'],
  ['grid: { rounds: [1] }\narms: { a: { rounds: 2 } }', 'arms.a: it sets rounds, and so does "grid"'],
  ['grid: { rounds: [1] }\ncells: { a: { rounds: 2 } }', 'cells.a: it sets rounds, and so does "grid"'],
  ['job: { model: external }', 'covey_client.simulate(job, sites=...)'],
  ['arms: [a, b]', 'arms: it must be a set of keys'],
  ['arms: { a: {}, b: {} }\ncompare: [a, b]', 'a pair of arms, as in compare: [[a, b]]'],
  [
    'arms: { a: {}, b: { train.epoch: 2 } }',
    'in the job of "b, seed 1": train.epoch: unknown key. Did you mean "epochs"?',
  ],
  [
    'starts: { warm: {} }\njob: { model.from: $worm }',
    '$worm names none of the earlier "starts". Did you mean "warm"?',
  ],
])('%j is refused before anything runs', async (text, message) => {
  await expect(plan(text)).rejects.toThrow(message);
});

test('a failed trial is left out of the means and pairs, and the tables say so', async () => {
  const result = (arm, seed, losses) => ({
    ...{ cell: 'all', arm, seed, folder: '', metrics: { loss: losses.at(-1) } },
    history: losses.map((loss, i) => ({ round: i + 1, metrics: { loss } })),
  });
  const failed = { ...result('b', 2, []), failure: { code: 'failed', message: 'It diverged.' } };
  const results = [result('a', 1, [8, 4, 2]), result('a', 2, [6, 4]), result('b', 1, [9, 5]), failed];
  const summary = summarizeExperiment(
    await read('seeds: [1, 2]\nmetrics: [loss, los]\narms: { a: {}, b: {} }'),
    results,
  );
  expect(buildScoreTable(summary).slice(1)).toEqual([
    ['a', '3 ± 1.414', ''],
    ['b', '5 (1 seed missing)', ''],
  ]);
  expect(buildDifferenceTable(summary)[1]).toEqual(['a − b', '-3 (1 seed missing)', '']);
  expect(summary.cells[0].arms[0].curves.loss).toEqual([
    [1, 7],
    [2, 4],
  ]);
  expect(summary.warnings).toEqual(['No trial reports the metric "los". Did you mean "loss"?']);
});
