import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { connectRemoteBackend } from '../../kernels/remote-backend.js';
import { float32 } from '../../shared/tensor/tensor.js';

/** How many of ten steps are sent to a stand-in for the compute thread, which finishes none. */
async function countQueuedSteps(batchValues) {
  let respond = (_response) => {};
  let queued = 0;
  const backend = await connectRemoteBackend({
    listen(onResponse) {
      respond = onResponse;
      queueMicrotask(() => respond({ value: { info: {} } }));
    },
    post([name]) {
      if (name === 'run') queued++;
      else queueMicrotask(() => respond({ value: undefined }));
    },
    terminate() {},
  });
  await backend.compile(0, { outputs: {} });
  const train = async () => {
    for (let step = 0; step < 10; step++) await backend.run(0, 1, { x: float32(new Float32Array(batchValues)) });
  };
  void train();
  await setImmediate();
  return queued;
}

test('small batches queue up for the compute thread', async () => {
  expect(await countQueuedSteps(100)).toBe(5);
});

test('a large batch waits for the step before it', async () => {
  expect(await countQueuedSteps(2 ** 20)).toBe(1);
});
