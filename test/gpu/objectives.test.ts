import { expect, test } from 'vitest';
import { mapValues } from '../../shared/objects.js';
import { hasWebGpu } from '../support/engines.js';
import { serveInMemory } from '../support/federation.js';
import { joinAsSite, OBJECTIVE_CASES } from '../support/objectives.js';

async function trainOneRound(name, backend) {
  const train = { steps: 3, batchSize: 8, optimizer: { lr: 0.1 } };
  const server = await serveInMemory(
    { ...OBJECTIVE_CASES[name].job, rounds: 1, train, clients: { count: 1 } },
    { backend },
  );
  joinAsSite(server, name, 1);
  return (await server.finished).last.metrics;
}

test.runIf(hasWebGpu).each(Object.keys(OBJECTIVE_CASES))('a %s job trains on WebGPU as on the CPU', async (name) => {
  const onCpu = await trainOneRound(name, 'cpu');
  expect(await trainOneRound(name, 'webgpu')).toEqual(mapValues(onCpu, (value) => expect.closeTo(value, 3)));
});
