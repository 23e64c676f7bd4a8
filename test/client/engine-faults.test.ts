import { describe, expect, test, vi } from 'vitest';
import { float32 } from '../../shared/tensor/tensor.js';
import { hasWebGpu } from '../support/engines.js';
import { serveInMemory, tally, totalOf } from '../support/federation.js';
import { openWatchedGpu } from '../support/watched-gpu.js';

/** Two rounds of three clients. The GPU of `a` meets `harm` at the start of its first so many tasks. */
async function runWithFault(harm, times) {
  const { engine, devices } = await openWatchedGpu();
  const doubled = [];
  let harmed = 0;
  const during = async ({ id, compute }) => {
    if (id !== 'a') return;
    if (harmed++ < times) harm(devices.at(-1));
    const workspace = await compute.load({ w: float32([1, 2]) });
    await workspace.step({}, (_, trace) => trace.assign('w', trace.variable('w').mul(2)))({});
    doubled.push(...(await workspace.read()).w.data);
  };
  const server = await serveInMemory({ rounds: 2, clients: { count: 3 } }, { method: tally({ during }) });
  const client = server.client('a', { engine });
  server.client('b');
  server.client('c');
  await client.done;
  return { client, devices, doubled, total: await totalOf(server) };
}

const destroy = (device) => device.destroy();

/** Has the device itself refuse the next buffer. */
function oversizeNextBuffer(device) {
  const createBuffer = device.createBuffer.bind(device);
  vi.spyOn(device, 'createBuffer').mockImplementationOnce(({ usage }) =>
    createBuffer({ usage, size: 2 * device.limits.maxBufferSize }),
  );
}

describe.runIf(hasWebGpu)('a client on WebGPU', () => {
  test('whose device is destroyed does the task again on a new one', async () => {
    const { client, devices, doubled, total } = await runWithFault(destroy, 1);
    expect(total).toBe(222);
    expect(doubled).toEqual([2, 4, 2, 4]);
    expect(devices).toHaveLength(2);
    expect(client.matching({ event: 'warning' })).toMatchObject([
      { round: 1, message: expect.stringMatching(/lost.*The engine is started again/) },
    ]);
    expect(client.matching({ event: 'connected' })).toHaveLength(1);
  });

  test('gives up a task that loses three devices, and does the next', async () => {
    const { client, doubled, total } = await runWithFault(destroy, 3);
    expect(total).toBe(221);
    expect(doubled).toEqual([2, 4]);
    expect(client.matching({ event: 'refused' })).toMatchObject([{ round: 1 }]);
  });

  test('loses one task to a failed allocation, and does the next on the same device', async () => {
    const { client, devices, doubled, total } = await runWithFault(oversizeNextBuffer, 1);
    expect(total).toBe(221);
    expect(doubled).toEqual([2, 4]);
    expect(devices).toHaveLength(1);
    expect(client.matching({ event: 'refused' })).toMatchObject([{ round: 1, reason: expect.stringMatching(/size/) }]);
  });
});
