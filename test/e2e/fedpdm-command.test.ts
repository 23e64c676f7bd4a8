import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { decode } from 'fast-png';
import { expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { covey, sets, simulated } from '../support/cli.js';
import { saveResNet, saveVit } from '../support/cut-models.js';
import { bandImages, fruitCsv, scratch } from '../support/files.js';

const small = {
  name: 'fedpdm',
  extractorRate: 1,
  denoiser: { hidden: 32, steps: 30 },
  correction: { steps: 10 },
  distillation: { steps: 10 },
};
const train = { steps: 30, batchSize: 16, optimizer: { name: 'adam', lr: 0.003 } };

test('the example reports accuracy, and --set method=local gives its baseline', async () => {
  const accuracyOf = async (...flags) =>
    (await simulated(scratch(), packagePath('examples', 'fedpdm.yaml'), ...sets({ rounds: 3 }), ...flags)).done.metrics
      .accuracy;
  for (const accuracy of [await accuracyOf(), await accuracyOf('--set', 'method=local')])
    expect(accuracy).toBeGreaterThan(0.6);
});

test('clients with different extractors train on a table, and each predicts with its own model', async () => {
  const cwd = scratch({
    'fruit.csv': fruitCsv(300, 1),
    'new.csv': 'note,noise,acid,grams\nbig,0,0.004,185\nsour,0,0.05,58\n',
  });
  const groups = (width) => [
    { name: 'shallow', model: { name: 'mlp', hidden: [8] } },
    { name: 'deep', model: { name: 'mlp', hidden: [12, width], cut: 2 } },
  ];
  const job = (width, method = small) =>
    sets({
      rounds: 4,
      method,
      train,
      model: { name: 'mlp', hidden: [8, 8] },
      'data.path': 'fruit.csv',
      'clients.groups': groups(width),
    });
  expect(await covey(['simulate', ...job(9)], { cwd })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('gives 9 features, but the classifier takes 8'),
  });
  expect(await covey(['simulate', ...job(8, 'fedavg')], { cwd })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('to have the same model'),
  });

  await simulated(cwd, '--out', 'run', ...job(8));
  for (const [client, tensors] of [
    ['shallow', 6],
    ['deep', 8],
  ]) {
    const model = join(cwd, 'run', 'clients', client, 'model.safetensors');
    expect(Object.keys(decodeSafetensors(readFileSync(model)).tensors)).toHaveLength(tensors);
    const { events } = await covey(['predict', model, '--data', 'new.csv', '--json'], { cwd });
    expect(events.map(({ label }) => label)).toEqual(['apple', 'lime']);
  }
  const wrong = await covey(['predict', 'fruit.csv', '--data', 'new.csv'], { cwd });
  expect(wrong).toMatchObject({ status: 2, stderr: expect.stringContaining('not valid safetensors') });
});

test('the leakage report has its figures and its picture, and real features show a gap', async () => {
  const cwd = scratch({ ...bandImages(1500, 'train'), ...bandImages(50, 't10k') });
  const job = sets({
    rounds: 2,
    method: small,
    // A gentle rate, so that tanh does not saturate and the features still hold the images' noise.
    train: { ...train, optimizer: { name: 'adam', lr: 1e-4 } },
    model: { name: 'mlp', hidden: [128] },
    data: { path: '.', trainRows: 100 },
    'clients.count': 2,
  });
  const { metrics } = (await simulated(cwd, '--out', 'run', '--leakage', ...job)).done;
  expect(metrics.psnrGapCeiling).toBeGreaterThan(1);
  expect(Math.abs(metrics.psnrGap)).toBeLessThan(metrics.psnrGapCeiling);
  expect(readFileSync(join(cwd, 'run', 'leakage.md'), 'utf8')).toContain(
    `| membershipAuc | ${metrics.membershipAuc.toFixed(3)} |`,
  );
  expect(decode(readFileSync(join(cwd, 'run', 'leakage.png')))).toMatchObject({
    width: 12 * 36 - 4,
    height: 3 * 36 - 4,
  });
});

test('a server knows as much as the client of a pretrained extractor that never moves, and less of one that does', async () => {
  const cwd = scratch({ ...bandImages(300, 'train'), ...bandImages(30, 't10k') });
  const audit = async (extractorRate) => {
    const job = sets({
      rounds: 1,
      method: { ...small, extractorRate },
      train,
      model: saveResNet().model(),
      data: { path: '.', trainRows: 60 },
      'clients.groups': [{ name: 'vit', count: 2, model: saveVit().model() }],
    });
    return (await simulated(cwd, '--out', `run-${extractorRate}`, '--leakage', ...job)).done.metrics;
  };
  const frozen = await audit(0);
  expect(frozen.serverMembershipAuc).toBe(frozen.membershipAuc);
  expect(frozen.serverPsnrOwn).toBe(frozen.psnrOwn);
  const trained = await audit(10);
  expect(trained.serverPsnrOwn).toBeLessThan(trained.psnrOwn);
});
