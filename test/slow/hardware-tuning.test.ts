// CI has only a software adapter, which by default runs other kernel variants than a real GPU does.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { resolveJob } from '../../jobs/resolve.js';
import { packagePath } from '../../shared/node/files.js';
import { mapValues } from '../../shared/objects.js';
import { norm, subtract } from '../../shared/tensor/weights.js';
import { loadPopulation } from '../../simulations/client-datasets.js';
import { backendOf, hasWebGpu } from '../support/engines.js';
import { serve } from '../support/federation.js';
import { finish } from '../support/methods.js';

const example = parse(readFileSync(packagePath('examples', 'fashion-mnist.yaml'), 'utf8'));
const job = {
  ...example,
  rounds: 2,
  data: { path: process.env.FASHION_MNIST ?? example.data.path, trainRows: 1000 },
  clients: { count: 2, quorum: 2 },
  train: { batchSize: 16, optimizer: { ...example.train.optimizer, lr: 0.03 } },
  evaluate: { on: 'own' },
};

test.runIf(hasWebGpu)('LeNet learns Fashion-MNIST under the hardware tuning as it does on the CPU', async () => {
  const { clients } = await loadPopulation((await resolveJob(job)).job);
  const train = async (backend, rounds) =>
    finish(
      await serve({ ...job, rounds, data: {} }, { backend }),
      mapValues(Object.fromEntries(clients), (data) => ({ data })),
    );

  const afterOneRound = await train('cpu', 1);
  const cpu = await train('cpu', job.rounds);
  const gpu = await train('webgpu-hardware', job.rounds);

  const update = norm(subtract(cpu.model, afterOneRound.model));
  const relativeError = norm(subtract(gpu.model, cpu.model)) / update;
  expect((await backendOf('webgpu-hardware')).counters.dispatches).toBeGreaterThan(0);
  // Guessing gets 10%.
  expect(cpu.metrics.accuracy).toBeGreaterThan(0.2);
  expect(Math.abs(gpu.metrics.accuracy - cpu.metrics.accuracy)).toBeLessThanOrEqual(0.01);
  expect(relativeError).toBeLessThan(2e-3);
});
