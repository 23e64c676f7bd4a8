import { getErrorMessage, inputError } from '../../shared/errors.js';
import { getErrorCode } from '../../shared/node/files.js';
import { assertInstalled, isInstalled, MissingPackageError } from '../../shared/node/optional-packages.js';
import { readMappedTensor } from '../../shared/node/read-tensor-from-file.js';
import type { Backend, BackendName, BackendOptions, DeviceCache } from '../backend.js';
import { createCpuBackend } from '../cpu/backend.js';
import { createWebGpuBackend } from '../webgpu/backend.js';
import { DAWN_FLAGS } from '../webgpu/node/dawn-flags.js';
import { pollWithSleep } from '../webgpu/node/poll-sleep.js';

/** Must be called on the main thread, before the first session: a worker's environment does not reach native code. */
export function disableTelemetry(): void {
  process.env.ORT_DISABLE_TELEMETRY = '1';
}

/** Imports an optional dependency. The name is not a literal, so that the build works without it. */
async function importOptional<Module>(name: string): Promise<Module> {
  return await import(name);
}

const describeLoadFailure = (error: unknown) =>
  `The native ONNX Runtime has no build that loads on this machine (${getErrorMessage(error).split('\n')[0]})`;

/** Installing again helps only if the package is missing. On an Intel Mac it is there, and has no binary that loads. */
export function adviseOnNativeRuntime(loadError: unknown): string {
  const consequence = 'so the CPU back end runs on WebAssembly, several times slower.';
  return getErrorCode(loadError) === 'ERR_MODULE_NOT_FOUND'
    ? `The native ONNX Runtime, onnxruntime-node, is not installed, ${consequence} To fix that, install Covey again, or that package, with ONNXRUNTIME_NODE_INSTALL=skip in the environment.`
    : `${describeLoadFailure(loadError)}, ${consequence}`;
}

/**
 * Loads the native ONNX Runtime, or else the WebAssembly one. The native package is optional because its install script
 * fails where it cannot download CUDA, which Covey never uses.
 */
export async function openOnnxRuntime() {
  disableTelemetry();
  try {
    return { ort: await importOptional<typeof import('onnxruntime-web')>('onnxruntime-node'), native: true };
  } catch (error) {
    if (!isInstalled('onnxruntime-web')) {
      assertInstalled('nativeCpu');
      throw new MissingPackageError(`${describeLoadFailure(error)}, so the CPU back end`, ['onnxruntime-web']);
    }
    const wasm = await import('onnxruntime-web');
    wasm.env.wasm.numThreads = 1;
    return { ort: wasm, native: false, advice: adviseOnNativeRuntime(error) };
  }
}

export async function openCpuBackend(threads = 1): Promise<Backend> {
  const { ort, native, advice } = await openOnnxRuntime();
  if (native) return createCpuBackend(ort, { device: `ONNX Runtime ${ort.env.versions.node}` }, { threads });
  return createCpuBackend(
    ort,
    { device: `ONNX Runtime ${ort.env.versions.web} on WebAssembly`, advice },
    { readMapped: readMappedTensor },
  );
}

/** Dawn's instance must outlive every device, and a process should have just one. */
let dawn: GPU | undefined;

export async function requestAdapter(): Promise<GPUAdapter> {
  try {
    // Awaited apart from the assignment, or two calls at once would each make an instance.
    const { create } = await importOptional<{ create(flags: string[]): GPU }>('webgpu');
    dawn ??= create(DAWN_FLAGS);
  } catch (error) {
    assertInstalled('webGpu');
    throw inputError(
      `The "webgpu" package could not be loaded (${getErrorMessage(error).split('\n')[0]}). Use --backend cpu.`,
    );
  }
  const adapter = await dawn.requestAdapter({ powerPreference: 'high-performance' });
  if (!adapter)
    throw inputError('WebGPU found no adapter. Install a Vulkan, Metal or Direct3D 12 driver, or use --backend cpu.');
  return adapter;
}

/** Opens a back end on the calling thread. `webgpu` never falls back, and tests and tunes itself only with a `cache`. */
export async function openBackend(
  name: BackendName,
  { threads, ...options }: BackendOptions & { cache?: DeviceCache } = {},
): Promise<Backend> {
  if (name === 'cpu') return openCpuBackend(threads);
  return createWebGpuBackend(await requestAdapter(), readMappedTensor, { ...options, waitIdly: pollWithSleep });
}
