import { cpSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { covey, sets, simulated, start } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';
import { sh } from '../support/services.js';

// Clients keep state, which must follow them from worker to worker.
const job =
  'rounds: 40\nmethod: scaffold\nmodel: { name: mlp, hidden: [16] }\ndata: { path: fruit.csv, label: fruit }\nclients: { count: 6 }\ntrain: { epochs: 2, batchSize: 8 }';
function folder() {
  const awkward = join(scratch(), "it's here");
  cpSync(scratch({ 'job.yaml': job, 'fruit.csv': fruitCsv(900, 1) }), awkward, { recursive: true });
  return awkward;
}
const onSlurm = (cwd, ...more) =>
  start(
    [
      'simulate',
      'job.yaml',
      '--out',
      'run',
      '--launcher',
      'slurm',
      '--workers',
      '3',
      '--backend',
      'cpu',
      '--json',
      ...more,
    ],
    { cwd },
  );
const queueEmpties = () =>
  vi.waitFor(() => expect(sh('squeue', '--noheader')).toBe(''), { timeout: 120_000, interval: 250 });
const endless = sets({ rounds: 1_000_000 });

/** The processes of this job's tasks, by Slurm's own list. */
function workersOf(id) {
  const pids = sh('scontrol', 'listpids', id).match(/^\d+/gm).map(Number);
  return pids.filter(
    (pid) =>
      existsSync(`/proc/${pid}`) && readFileSync(`/proc/${pid}/cmdline`, 'utf8').startsWith(`${process.execPath}\0`),
  );
}

test('on Slurm the hash is the local one, also when a worker is lost, and nothing is left behind', async () => {
  const cwd = folder();
  const { done: local } = await simulated(cwd, 'job.yaml', '--out', 'local');
  const whole = await onSlurm(cwd, '--out', 'whole').exited;
  expect(whole.done?.modelSha256, whole.stderr).toBe(local.modelSha256);
  await queueEmpties();

  const run = onSlurm(cwd, '--listen', '127.0.0.1:0', '--sbatch=--time=10');
  const [, id] = await run.sees(/Slurm's job (\d+)/);
  await run.sees(/"round":3,/);
  process.kill(workersOf(id)[1], 'SIGKILL');
  expect(await run.exited).toMatchObject({
    done: { modelSha256: local.modelSha256 },
    stderr: expect.stringMatching(/Worker \d was lost. Its 2 clients go/),
  });
  await queueEmpties();
  expect(existsSync(join(cwd, 'run', 'slurm'))).toBe(false);
});

test('Ctrl-C cancels the job, and scancel fails the run, which then goes on', async () => {
  const cwd = folder();
  const first = onSlurm(cwd, ...endless);
  await first.sees(/"event":"round"/);
  process.kill(first.pid, 'SIGINT');
  await first.exited;
  expect(sh('squeue', '--noheader', '--states', 'RUNNING')).toBe('');
  expect(existsSync(join(cwd, 'run', 'slurm'))).toBe(false);
  await queueEmpties();

  const second = onSlurm(cwd, ...endless);
  const [, id] = await second.sees(/Slurm's job (\d+)/);
  const [, round] = await second.sees(/"round":(\d+)/);
  sh('scancel', id);
  expect(Number(round)).toBeGreaterThan(1);
  expect(await second.exited).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('Repeat the command to go on'),
  });
});

test('the workers of a simulation that was killed outright leave by themselves', async () => {
  const cwd = folder();
  const run = onSlurm(cwd, ...endless);
  const [, id] = await run.sees(/Slurm's job (\d+)/);
  await run.sees(/"event":"round"/);
  const workers = workersOf(id);
  expect(workers).toHaveLength(3);
  process.kill(run.pid, 'SIGKILL');
  await queueEmpties();
  expect(workers.filter((pid) => existsSync(`/proc/${pid}`))).toEqual([]);
  const log = readFileSync(join(cwd, 'run', 'slurm.log'), 'utf8');
  for (const index of [0, 1, 2]) expect(log).toContain(`Worker ${index} cannot reach the simulation's server`);
});

test('a job that Slurm refuses is explained', async () => {
  expect(
    await covey(['simulate', 'job.yaml', '--launcher', 'slurm', '--sbatch=--partition=none', '--backend', 'cpu'], {
      cwd: folder(),
    }),
  ).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/Slurm refused the workers' job: .*invalid partition/),
  });
});
