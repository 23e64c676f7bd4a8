import { onTestFinished } from 'vitest';
import { Engine } from '../../kernels/engine.js';
import { createWebGpuBackend } from '../../kernels/webgpu/backend.js';
import { pollWithSleep } from '../../kernels/webgpu/node/poll-sleep.js';
import { readMappedTensor } from '../../shared/node/read-tensor-from-file.js';
import { requestPatchedAdapter } from './faulty-adapter.js';

/** A WebGPU engine on this thread, with each device that it has opened, for a test to count calls on or to break. */
export async function openWatchedGpu(options = {}) {
  const devices = [];
  const engine = await Engine.open(async () => {
    const adapter = await requestPatchedAdapter((device) => devices.push(device));
    return createWebGpuBackend(adapter, readMappedTensor, { waitIdly: pollWithSleep });
  }, options);
  onTestFinished(() => engine.close());
  return { engine, devices };
}
