import { readRandomFile } from '../../kernels/conformance/random-tensors.js';
import { Engine } from '../../kernels/engine.js';
import { openBackend, requestAdapter } from '../../kernels/node/backends.js';
import { createReferenceBackend } from '../../kernels/reference/backend.js';
import { createWebGpuBackend } from '../../kernels/webgpu/backend.js';
import { listCoveringTunings } from '../../kernels/webgpu/named-tunings.js';
import { pollWithSleep } from '../../kernels/webgpu/node/poll-sleep.js';
import { readMappedTensor } from '../../shared/node/read-tensor-from-file.js';

/** `npm test` sets this, and says so loudly, when it can get no adapter. Under CI it fails instead. */
export const hasWebGpu = !process.env.COVEY_TEST_WITHOUT_WEBGPU;
export const fastBackends = hasWebGpu ? ['cpu', 'webgpu'] : ['cpu'];

/** If set, `webgpu` runs under this tuning and with the bounds trap. */
const forcedTuning = process.env.COVEY_TEST_TUNING;

/** The tunings that reach every kernel variant of this machine's adapter. */
export const listAdapterTunings = async () => (hasWebGpu ? listCoveringTunings(await requestAdapter()) : []);

const backends = new Map();
const engines = new Map();

/** Opens WebGPU under one of `listCoveringTunings`, whatever the adapter, and with the bounds trap. */
export async function openTrappedBackend(tuningName, readMapped = readRandomFile) {
  const adapter = await requestAdapter();
  const covering = listCoveringTunings(adapter);
  const { tuning } = covering.find(({ name }) => name === tuningName) ?? {};
  if (!tuning) throw new Error(`This adapter has no tuning "${tuningName}", only ${covering.map(({ name }) => name)}`);
  return createWebGpuBackend(adapter, readMapped, { tuning, trapBounds: true, waitIdly: pollWithSleep });
}

async function openTestBackend(name, readMapped) {
  if (name === 'reference') return createReferenceBackend(readMapped);
  if (name === 'cpu') return openBackend(name);
  if (name === 'webgpu' && forcedTuning) return openTrappedBackend(forcedTuning, readMapped);
  if (name.startsWith('webgpu-')) return openTrappedBackend(name.slice('webgpu-'.length), readMapped);
  return createWebGpuBackend(await requestAdapter(), readMapped, { waitIdly: pollWithSleep });
}

function openOnce(key, open) {
  if (!backends.has(key)) backends.set(key, open());
  return backends.get(key);
}

/** `name` is cpu, webgpu or reference. A name such as webgpu-hardware forces that tuning, with the bounds trap. */
export const backendOf = (name) => openOnce(name, () => openTestBackend(name, readMappedTensor));

/** A back end for `checkCase`. No engine uses it, and unless it is the CPU it can read a case's frozen tensors. */
export const conformanceBackendOf = (name) =>
  openOnce(`${name} for cases`, () => openTestBackend(name, readRandomFile));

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
