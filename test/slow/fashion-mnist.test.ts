import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ensureTorchPython } from '../../bench/python.js';
import { packagePath } from '../../shared/node/files.js';
import { sets, simulated } from '../support/cli.js';
import { hasWebGpu } from '../support/engines.js';
import { scratch } from '../support/files.js';

const data = process.env.FASHION_MNIST ?? '/usr/share/datasets/fashion-mnist';
const folder = scratch();

async function accuracyOf(out, settings, ...flags) {
  const job = packagePath('examples', 'fashion-mnist.yaml');
  return (await simulated(folder, job, '--out', out, ...sets({ 'data.path': data, ...settings }), ...flags)).done
    .metrics.accuracy;
}

const seeds = process.env.CI ? [1] : [1, 2, 3];

test('the example passes 74% on average over its seeds, and its model scores the same in PyTorch', async () => {
  let sum = 0;
  for (const seed of seeds) sum += await accuracyOf(`seed-${seed}`, { seed });
  expect(sum / seeds.length).toBeGreaterThanOrEqual(0.74);

  const args = [packagePath('test', 'slow', 'score_lenet.py'), join(folder, 'seed-1', 'model.safetensors'), data];
  const inTorch = Number(execFileSync(ensureTorchPython(), args, { encoding: 'utf8' }));
  expect(Math.abs(inTorch - (await accuracyOf('seed-1', { seed: 1 })))).toBeLessThanOrEqual(2e-4);
});

test('the private example passes 70% with 1,000 clients, at an epsilon of at most 8', async () => {
  const { done } = await simulated(folder, packagePath('examples', 'private.yaml'), ...sets({ 'data.path': data }));
  expect(done.metrics.epsilon).toBeLessThanOrEqual(8);
  expect(done.metrics.accuracy).toBeGreaterThan(0.7);
});

// This takes minutes on a software driver. In CI, the registry's test holds the two back ends together.
test.runIf(hasWebGpu && !process.env.CI)('WebGPU is within a point of the CPU after two rounds', async () => {
  const cpu = await accuracyOf('cpu', { rounds: 2 });
  const gpu = await accuracyOf('gpu', { rounds: 2 }, '--backend', 'webgpu');
  expect(Math.abs(cpu - gpu)).toBeLessThanOrEqual(0.01);
});
