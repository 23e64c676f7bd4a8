import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { covey, sets, simulated, start } from '../support/cli.js';
import { hasWebGpu } from '../support/engines.js';
import { bandImages, fruitCsv, scratch, snapshot } from '../support/files.js';

test('with no job, a spam filter passes 97%, far above the mailboxes alone', async () => {
  const cwd = scratch();
  const { status, stdout } = await covey(['simulate', '--baseline', 'local'], { cwd });
  const [together, alone] = /^ {2}accuracy +([\d.]+)% +([\d.]+)%$/m.exec(stdout).slice(1).map(Number);
  expect(status).toBe(0);
  expect(together).toBeGreaterThanOrEqual(97);
  expect(alone).toBeLessThan(90);
  expect(stdout).toContain('The scores of local are means over clients, not pooled.');
  expect(stdout.match(/^ {2}client-\d .*% +.*%$/gm)).toHaveLength(8);
  expect(existsSync(join(cwd, /^Model: (.*)$/m.exec(stdout)[1]))).toBe(true);
});

describe('an image job', () => {
  const job =
    'rounds: 2\nmodel: { name: lenet }\ndata: { path: . }\nclients: { count: 2 }\ntrain: { epochs: 3, batchSize: 16, optimizer: { name: adam, lr: 0.003 } }';
  const folder = scratch({ ...bandImages(200, 'train'), ...bandImages(100, 't10k'), 'job.yaml': job });
  // From elsewhere, since its path is relative to the job file.
  const run = (out, ...more) => simulated(scratch(), join(folder, 'job.yaml'), '--out', join(folder, out), ...more);

  test("prints JSON Lines only, and writes a model under PyTorch's names", async () => {
    const { events } = await run('cpu');
    const metrics = expect.objectContaining(
      Object.fromEntries(['accuracy', 'macroF1', 'loss', 'trainLoss'].map((name) => [name, expect.any(Number)])),
    );
    expect(events).toEqual([
      ...[1, 2].map((round) => ({ event: 'round', round, clients: 2, metrics, seconds: expect.any(Number) })),
      {
        event: 'done',
        rounds: 2,
        metrics: events[1].metrics,
        backend: 'cpu',
        modelSha256: expect.stringMatching(/^[0-9a-f]{64}$/),
        seconds: expect.any(Number),
      },
    ]);
    expect(events[1].metrics.accuracy).toBeGreaterThan(0.95);
    const { tensors } = decodeSafetensors(readFileSync(join(folder, 'cpu', 'model.safetensors')));
    expect(Object.keys(tensors)).toEqual(
      ['conv1', 'conv2', 'fc1', 'fc2', 'fc3'].flatMap((layer) => [`${layer}.bias`, `${layer}.weight`]),
    );
  });

  test('can start from the weights of an earlier run', async () => {
    const { done } = await run('cpu');
    const still = sets({
      rounds: 1,
      'model.from': join(folder, 'cpu', 'model.safetensors'),
      'train.optimizer.lr': 1e-12,
    });
    expect((await run('continued', ...still)).done.metrics.loss).toBeCloseTo(done.metrics.loss, 5);
  });

  test.runIf(hasWebGpu)('runs on WebGPU, and a resumed run keeps its back end', async () => {
    await run('gpu', '--backend', 'webgpu', ...sets({ rounds: 1 }));
    const { done } = await run('gpu', '--backend', 'auto');
    expect(done.backend).toBe('webgpu');
    expect(done.metrics.accuracy).toBeGreaterThan(0.95);
  });
});

test('a split by column names its clients, and each gets a model under local', async () => {
  const folder = scratch({ 'fruit.csv': fruitCsv(90, 1, { columns: ['farm', 'grams', 'acid', 'fruit'] }) });
  await simulated(
    folder,
    '--out',
    'run',
    ...sets({ method: 'local', rounds: 1, data: { path: 'fruit.csv', partition: { name: 'column', column: 'farm' } } }),
  );
  for (const farm of ['north', 'south', 'west']) {
    expect(
      decodeSafetensors(readFileSync(join(folder, 'run', 'clients', farm, 'model.safetensors'))).tensors['fc1.weight']
        .shape,
    ).toEqual([200, 2]);
  }
});

// test/cli/bad-input.test.ts has the messages.
test.each([
  ['a bad job', ['--set', 'rounds=0'], '--set rounds=0: rounds: it must be above 0, not 0'],
  ['a bad flag', ['--workers', '0'], '--workers'],
])('%s exits with 2 and one line, and leaves the run folder empty', async (_, flags, message) => {
  const out = scratch();
  const { status, stdout, stderr } = await covey(['simulate', '--out', out, '--json', ...flags]);
  expect(status).toBe(2);
  expect(stdout).toBe('');
  expect(stderr).toContain(message);
  expect(stderr.trim().split('\n')).toHaveLength(1);
  expect(snapshot(out)).toEqual({});
});

test('a run that diverges exits with 1, its status gives the cause, and the next run can start', async () => {
  const cwd = scratch({
    'job.yaml': 'rounds: 2\ndata: { path: fruit.csv }\ntrain: { epochs: 20 }',
    'fruit.csv': fruitCsv(100, 1),
  });
  const cause = expect.stringContaining('holds NaN or infinity');
  expect(
    await covey(['simulate', 'job.yaml', '--out', 'run', ...sets({ 'train.optimizer.lr': 1e6 })], { cwd }),
  ).toMatchObject({ status: 1, stderr: cause });
  expect((await covey(['status', 'run', '--json'], { cwd })).events).toMatchObject([
    { state: 'failed', failure: cause },
  ]);
  await simulated(cwd, 'job.yaml', '--out', 'run');
  expect((await covey(['status', 'run', '--json'], { cwd })).events).toMatchObject([{ state: 'finished', round: 2 }]);
});

test('a folder in use is refused, and Ctrl-C in mid-step leaves it ready to resume', async () => {
  const cwd = scratch();
  const args = ['simulate', '--out', 'run', '--json', ...sets({ rounds: 100_000 })];
  const state = async () => (await covey(['status', 'run', '--json'], { cwd })).events[0].state;
  const run = start(args, { cwd });
  await run.sees(/"round":1,/);
  expect(await covey(args, { cwd })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('Another Covey is running'),
  });
  expect(await state()).toBe('running');
  run.signalAll('SIGINT');
  expect(await run.exited).toMatchObject({
    signal: 'SIGINT',
    stderr: 'Interrupted. Repeat the command to go on from the last finished round.\n',
  });
  expect(await state()).toBe('interrupted');
});

test.runIf(process.platform === 'linux')('webgpu never falls back', async () => {
  const none = { VK_ICD_FILENAMES: '/dev/null', VK_DRIVER_FILES: '/dev/null' };
  expect(await covey(['simulate', '--backend', 'webgpu'], { cwd: scratch(), env: none })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('no adapter'),
  });
});

test('methods and doctor answer', async () => {
  expect((await covey(['methods', '--json'])).events.map(({ name }) => name)).toEqual(
    expect.arrayContaining(['fedavg', 'local', 'central']),
  );
  const { status, events } = await covey(['doctor', '--json']);
  expect(status).toBe(0);
  expect(events.slice(-2)).toMatchObject([
    { check: 'cpu', status: 'ok' },
    { check: 'webgpu', status: hasWebGpu ? 'ok' : 'note' },
  ]);
});
