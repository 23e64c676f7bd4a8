import { Engine } from '../../kernels/engine.js';
import { openBackend, requestAdapter } from '../../kernels/node/backends.js';
import { createReferenceBackend } from '../../kernels/reference/backend.js';
import { createWebGpuBackend } from '../../kernels/webgpu/backend.js';
import { pollWithSleep } from '../../kernels/webgpu/node/poll-sleep.js';
import { tunings } from '../../kernels/webgpu/tuning.js';
import { readMappedTensor } from '../../shared/node/read-tensor-from-file.js';

/** `npm test` sets this, and says so loudly, when it can get no adapter. Under CI it fails instead. */
export const hasWebGpu = !process.env.COVEY_TEST_WITHOUT_WEBGPU;
export const fastBackends = hasWebGpu ? ['cpu', 'webgpu'] : ['cpu'];

const backends = new Map();
const engines = new Map();

async function openTestBackend(name) {
  if (name === 'reference') return createReferenceBackend(readMappedTensor);
  if (name === 'webgpu-hardware')
    return createWebGpuBackend(await requestAdapter(), readMappedTensor, {
      tuning: tunings.hardware,
      waitIdly: pollWithSleep,
    });
  return openBackend(name);
}

/** `name` is cpu, webgpu, reference, or webgpu-hardware, which runs a real GPU's kernel variants on any adapter. */
export function backendOf(name) {
  if (!backends.has(name)) backends.set(name, openTestBackend(name));
  return backends.get(name);
}

/** One engine for each back end, shared by the tests of a file. */
export function engineOf(name) {
  if (!engines.has(name))
    engines.set(
      name,
      backendOf(name).then((backend) => new Engine(backend)),
    );
  return engines.get(name);
}

/** Runs after each test file, so that the next one gets back ends that nothing has patched. */
export async function closeEngines() {
  const opened = [...backends.values()];
  backends.clear();
  engines.clear();
  for (const backend of opened) await (await backend).close();
}
