import { describe, expect, test } from 'vitest';
import { openChosenBackend } from '../../kernels/choose-backend.js';
import { createReferenceBackend } from '../../kernels/reference/backend.js';
import { createWebGpuBackend } from '../../kernels/webgpu/backend.js';
import { pollWithSleep } from '../../kernels/webgpu/node/poll-sleep.js';
import { CoveyError } from '../../shared/errors.js';
import { readMappedTensor } from '../../shared/node/read-tensor-from-file.js';
import { hasWebGpu } from '../support/engines.js';
import { requestPatchedAdapter, rewriteShaders } from '../support/faulty-adapter.js';

const openCpu = async () => createReferenceBackend();

describe.runIf(hasWebGpu)('on a GPU that fails its self-test', () => {
  const results = new Map();
  const cache = { get: async (key) => results.get(key), put: async (key, text) => void results.set(key, text) };
  const open = async () => {
    const adapter = await requestPatchedAdapter(rewriteShaders((code) => `${code} nonsense`));
    return createWebGpuBackend(adapter, readMappedTensor, { cache, waitIdly: pollWithSleep });
  };
  const backends = { openCpu, findGpu: async () => ({ isSoftware: false, open }) };

  test('auto computes on the CPU, and says why', async () => {
    const { info } = await openChosenBackend('auto', backends);
    expect(info.name).toBe('reference');
    expect(info.advice).toMatch(/^The GPU cannot be used, so Covey computes on the CPU\..*self-test/);
  });

  test('webgpu does not fall back', async () => {
    await expect(openChosenBackend('webgpu', backends)).rejects.toThrow('self-test');
  });
});

test('with no adapter, auto computes on the CPU and webgpu fails', async () => {
  const backends = { openCpu, findGpu: () => Promise.reject(new Error('no adapter')) };
  expect((await openChosenBackend('auto', backends)).info.advice).toBeUndefined();
  await expect(openChosenBackend('webgpu', backends)).rejects.toThrow('no adapter');
});

test.each([
  [1, 'webgpu'],
  [Infinity, 'reference'],
])('after a self-test has lost %d devices, auto computes on %s', async (losses, name) => {
  let opened = 0;
  const open = async () => {
    if (opened++ < losses) throw new CoveyError('lost', 'the device was lost');
    return { info: { name: 'webgpu' } };
  };
  const backends = { openCpu, findGpu: async () => ({ isSoftware: false, open }) };
  expect((await openChosenBackend('auto', backends)).info.name).toBe(name);
});
