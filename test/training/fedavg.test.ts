import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'vitest';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { simulate } from '../../simulations/simulate.js';
import { fruitCsv, scratch } from '../support/files.js';
import { expectClose } from '../support/tensors.js';

const folder = scratch({ 'fruit.csv': fruitCsv(200, 1) });

async function weightsAfter(method, job) {
  const data = { path: join(folder, 'fruit.csv'), partition: 'dirichlet' };
  const { modelPath, personalModelPaths } = await simulate({
    job: { method, data, model: { name: 'mlp', hidden: [8] }, ...job },
    out: scratch(),
    workers: 1,
    backend: 'cpu',
  });
  return decodeSafetensors(readFileSync(modelPath ?? personalModelPaths['client-1'])).tensors;
}

test('FedAvg with one full-batch step on each client is one step on all the data', async () => {
  const job = {
    rounds: 3,
    clients: { count: 4 },
    train: { batchSize: 1000, optimizer: { name: 'sgd', lr: 0.5, momentum: 0 } },
  };
  expectClose(await weightsAfter('fedavg', job), await weightsAfter('central', job), 1e-6);
});

test('central and local keep their optimiser, so rounds are only epochs', async () => {
  const train = { batchSize: 1000, optimizer: { name: 'adam', lr: 0.05 } };
  const unbroken = await weightsAfter('central', { rounds: 1, train: { ...train, epochs: 4 } });
  expectClose(await weightsAfter('central', { rounds: 4, train }), unbroken, 1e-5);
  expectClose(await weightsAfter('local', { rounds: 4, train, clients: { count: 1 } }), unbroken, 1e-5);
});
