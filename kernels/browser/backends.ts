import { inputError } from '../../shared/errors.js';
import type { Backend, BackendChoice, BackendOptions, ReadMapped } from '../backend.js';
import { openChosenBackend } from '../choose-backend.js';
import type { EngineSettings } from '../engine-settings.js';
import { deviceCache } from './device-cache.js';

/** WebAssembly can address no more than 4 GiB, and a browser does not tell how much memory is free. */
export const getBrowserDefaults = (): EngineSettings => ({ threads: 1, largeModelThreads: 1, memoryBytes: 4e9 });

export async function openWasmRuntime(threads = 1) {
  const ort = await import('onnxruntime-web/wasm');
  // Threads share memory, which a browser allows only to a page that is isolated.
  ort.env.wasm.numThreads = crossOriginIsolated ? threads : 1;
  ort.env.logLevel = 'fatal';
  return ort;
}

async function openWasmBackend(threads: number, readMapped: ReadMapped): Promise<Backend> {
  const [ort, { createCpuBackend }] = await Promise.all([openWasmRuntime(threads), import('../cpu/backend.js')]);
  return createCpuBackend(ort, { device: `ONNX Runtime ${ort.env.versions.web} on WebAssembly` }, { readMapped });
}

/** Opens a back end on the calling thread. */
export function openBrowserBackend(
  choice: BackendChoice,
  { threads = 1, ...options }: BackendOptions,
  readMapped: ReadMapped,
): Promise<Backend> {
  return openChosenBackend(choice, {
    openCpu: () => openWasmBackend(threads, readMapped),
    async findGpu() {
      const adapter = await navigator.gpu?.requestAdapter({ powerPreference: 'high-performance' });
      if (!adapter) throw inputError('This browser has no WebGPU adapter. Use the cpu back end.');
      const { isSoftwareAdapter, createWebGpuBackend } = await import('../webgpu/backend.js');
      return {
        isSoftware: isSoftwareAdapter(adapter),
        open: () => createWebGpuBackend(adapter, readMapped, { ...options, cache: deviceCache }),
      };
    },
  });
}
