// `covey simulate` is called in this process, since starting it takes far longer than refusing a job.
// test/e2e/simulate.test.ts checks that the command turns such an error into one line and exit status 2.
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'libsql';
import { afterAll, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { run } from '../../cli/commands/simulate.js';
import { Output } from '../../cli/output.js';
import { CoveyError } from '../../shared/errors.js';
import { simulated } from '../support/cli.js';
import { fruitCsv, scratch, snapshot } from '../support/files.js';

const GOOD_JOB = 'rounds: 2\ndata:\n  path: fruit.csv\nclients: { count: 3 }\n';
const folder = scratch({
  'good.yaml': GOOD_JOB,
  'fruit.csv': fruitCsv(60, 1),
  'other.csv': fruitCsv(60, 2),
  'bad.csv': fruitCsv(60, 1).replace(/\n.*?,/, '\nheavy,'),
});

const originalDirectory = process.cwd();
// Messages name files as the user wrote them, relative to the working directory.
beforeAll(() => process.chdir(folder));
// Not beforeAll, since a command can be started only within a test.
beforeEach(async () => {
  if (!existsSync('run')) await simulated(folder, 'good.yaml', '--out', 'run');
});
afterAll(() => process.chdir(originalDirectory));

async function expectRefusal(jobFile, flags, message) {
  const output = new Output(true);
  const record = vi.spyOn(output, 'record');
  const log = vi.spyOn(output, 'log');

  const error = await run(output, jobFile, { backend: 'cpu', ...flags }).catch((error) => error);

  expect(error).toBeInstanceOf(CoveyError);
  expect(error.message).toContain(message);
  expect(error.message).not.toContain('\n');
  expect(error.code).toBe('input');
  expect(record).not.toHaveBeenCalled();
  expect(log).not.toHaveBeenCalled();
}

test.each([
  ['round: 2', [], 'job.yaml, line 1: round: unknown key. Did you mean "rounds"?'],
  [
    `${GOOD_JOB}train:\n  optimizer:\n    momentun: 0.5`,
    [],
    'line 7: train.optimizer.momentun: unknown key. Did you mean "momentum"?',
  ],
  [`${GOOD_JOB}method: fedavgg`, [], 'line 5: method.name: "fedavgg" is not known. Did you mean "fedavg"?'],
  [`${GOOD_JOB}method: { name: fedavg, mu: 1 }`, [], 'line 5: method.mu: unknown key'],
  [`${GOOD_JOB}model: lenett`, [], 'Did you mean "lenet"?'],
  [`${GOOD_JOB}model: lenet`, [], '"lenet" needs images'],
  [`${GOOD_JOB}model: { from: fruit.csv }`, [], 'fruit.csv is not valid safetensors'],
  [
    `${GOOD_JOB}privacy: { secureAggregation: true }\naggregation: median`,
    [],
    'line 6: aggregation: "median" must see each update',
  ],
  [`${GOOD_JOB}train: { epochs: [1 }`, [], 'line 5: this is not valid YAML'],
  ['- a list', [], 'a job is a set of keys'],
  [GOOD_JOB, ['rounds=0'], '--set rounds=0: rounds: it must be above 0, not 0'],
  [GOOD_JOB, ['train.epochs=many'], 'train.epochs: it must be a number, not "many"'],
  [GOOD_JOB, ['clients.quorum=4'], 'clients.quorum: 4 is more than the 3 clients in a round'],
  [GOOD_JOB, ['clients.count=1e9'], 'clients.count: it must be at most 1000000'],
  [
    GOOD_JOB,
    ['clients={ groups: [{ name: a, count: 600000 }, { name: b, count: 600000 }] }'],
    'clients.groups: they must add up to at most 1000000 clients',
  ],
  [GOOD_JOB, ['data.path=bad.csv'], 'bad.csv, line 2, column "grams": "heavy" is not a number'],
  [GOOD_JOB, ['data.path=gone.csv'], 'Cannot read gone.csv: it does not exist'],
  [GOOD_JOB, ['seed=2'], 'holds a different run: seed is 1 there, and 2 here'],
  [GOOD_JOB, ['data.path=other.csv'], 'what it read from data.path'],
  [GOOD_JOB, ['rounds=1'], 'already holds 2 rounds'],
])('the job %j with --set %j is refused, and the run stays as it was', async (job, set, message) => {
  const before = snapshot('run');
  writeFileSync('job.yaml', job);
  await expectRefusal('job.yaml', { out: 'run', set }, message);
  expect(snapshot('run')).toEqual(before);
});

test.each([
  ['holds files of the user', (out) => mkdirSync(join(out, 'blobs')), 'is not a run folder'],
  ['is damaged', (out) => writeFileSync(join(out, 'run.sqlite'), 'x'.repeat(5000)), 'is damaged'],
  [
    'is from a newer Covey',
    (out) => new Database(join(out, 'run.sqlite')).exec('PRAGMA user_version = 99'),
    'has format 99',
  ],
])('a folder that %s is refused, and keeps its files', async (_, prepare, message) => {
  const out = scratch();
  prepare(out);
  const before = snapshot(out);
  await expectRefusal('good.yaml', { out }, message);
  expect(snapshot(out)).toMatchObject(before);
});
