import { expect, test, vi } from 'vitest';
import { Participant } from '../../client/runtime/participant.js';
import { openRunStore } from '../../client/state/storage.js';
import { computeStatistics } from '../../datasets/statistics.js';
import { Engine } from '../../kernels/engine.js';
import { openThreadBackend } from '../../kernels/node/backend-thread.js';
import { range } from '../../shared/math.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { createMemoryClientStorage } from '../../simulations/memory-server.js';
import { hasWebGpu } from '../support/engines.js';
import { fruitData, serveInMemory } from '../support/federation.js';
import { openWatchedGpu } from '../support/watched-gpu.js';

const CLIENTS = 32;
const ROUNDS = 2;
const job = {
  rounds: ROUNDS,
  model: 'linear',
  clients: { count: CLIENTS },
  data: { testFraction: 0 },
  train: { batchSize: 16 },
};

/** Hosts all the clients on one GPU, as a simulation's worker does. */
async function hostClients(clientsAtOnce) {
  const { engine, devices } = await openWatchedGpu({ gathersReads: clientsAtOnce > 1 });
  const submit = vi.spyOn(devices[0].queue, 'submit');
  const server = await serveInMemory(job);
  const createParticipant = (id, runId) =>
    new Participant(id, { train: fruitData(id).train }, openRunStore(createMemoryClientStorage(id), runId));
  await server.client('worker', {
    engine,
    clientsAtOnce,
    prepare: async (resolved, runId) => ({
      participants: range(CLIENTS).map((i) => createParticipant(`client-${i}`, runId)),
      description: computeStatistics(fruitData('a'), resolved.job.data),
    }),
  }).done;
  return { submissions: submit.mock.calls.length, modelSha256: (await server.finished).modelSha256 };
}

test.runIf(hasWebGpu)('clients that compute together share submissions, and keep their bits', async () => {
  const [alone, together] = [await hostClients(1), await hostClients(16)];
  expect(together.modelSha256).toBe(alone.modelSha256);
  expect(alone.submissions).toBeGreaterThanOrEqual(CLIENTS * ROUNDS);
  expect(together.submissions).toBeLessThan(alone.submissions / 2);
});

test('a failed step fails its own read, and no other that was gathered with it', async () => {
  const engine = new Engine(await openThreadBackend('cpu'), { gathersReads: true });
  const add = (x) =>
    engine.scope(async (compute) => {
      const workspace = await compute.load({ w: float32([1]) });
      await workspace.step({ x: float32([0]) }, ({ x }, trace) => trace.assign('w', trace.variable('w').add(x)))({ x });
      return workspace.read();
    });
  const [bad, good] = await Promise.allSettled([add(float32([1, 2])), add(float32([2])), engine.scope(async () => {})]);
  await engine.close();
  expect(bad.reason.message).toContain('Input "x" must be');
  expect(good.value).toEqual({ w: float32([3]) });
});
