import { describe, expect, test } from 'vitest';
import { loadDataset } from '../../datasets/node/load.js';
import { select } from '../../datasets/rows.js';
import { findMethod, methodNames } from '../../methods/registry.js';
import { range } from '../../shared/records.js';
import { tensorsIn } from '../../shared/tree.js';
import { norm, subtract } from '../../shared/weights.js';
import { backendOf, hasWebGpu } from '../support/engines.js';
import { keptBy, serve } from '../support/federation.js';
import { bandImages, scratch } from '../support/files.js';

const { train } = await loadDataset(scratch(bandImages(60, 'train')));
const dataOf = (i) => ({
  train: select(
    train,
    range(20 + 3 * i).map((row) => 23 * i + row),
  ),
  test: select(
    train,
    range(10).map((row) => 50 + row),
  ),
});

/** Runs a method through the real protocol, and gives all that the server and the clients end with. */
async function outcome(name, backend, rounds) {
  const definition = await findMethod(name);
  const ids = definition.pooled ? ['a'] : ['a', 'b'];
  const job = {
    rounds,
    model: { name: 'cnn', channels: [4], dropout: 0.2 },
    clients: { count: ids.length, quorum: ids.length },
    train: { batchSize: 8, optimizer: { name: 'sgd', lr: 0.02 } },
  };
  const server = await serve(job, { method: definition, backend });
  const kept = await Promise.all(ids.map((id, i) => keptBy(server.client(id, { data: dataOf(i) }))));
  const { model, last } = await server.finished;
  return { tensors: tensorsIn({ model, kept }), metrics: last.metrics };
}

describe.runIf(hasWebGpu).each(methodNames())('%s', (name) => {
  test('trains on WebGPU alone, and makes the update that the CPU makes', async () => {
    const [before, cpu] = [await outcome(name, 'cpu', 1), await outcome(name, 'cpu', 3)];

    const [cpuBackend, { counters }] = [await backendOf('cpu'), await backendOf('webgpu')];
    const { run } = cpuBackend;
    cpuBackend.run = () => Promise.reject(new Error('the CPU back end is disabled'));
    const dispatched = counters.dispatches;
    const gpu = await outcome(name, 'webgpu', 3).finally(() => Object.assign(cpuBackend, { run }));

    const update = norm(subtract(cpu.tensors, before.tensors));
    expect(counters.dispatches).toBeGreaterThan(dispatched);
    expect(update).toBeGreaterThan(0.01);
    expect(norm(subtract(gpu.tensors, cpu.tensors)) / update).toBeLessThan(1e-3);
    expect(gpu.metrics.loss).toBeCloseTo(cpu.metrics.loss, 3);
  });
});
