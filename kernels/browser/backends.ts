import { inputError } from '../../shared/errors.js';
import type { Backend, BackendChoice, ReadMapped } from '../backend.js';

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

/** Opens a back end on the calling thread. `auto` takes a hardware GPU if there is one; `webgpu` never falls back. */
export async function openBrowserBackend(
  choice: BackendChoice,
  threads: number,
  readMapped: ReadMapped,
): Promise<Backend> {
  const adapter =
    choice === 'cpu' ? undefined : await navigator.gpu?.requestAdapter({ powerPreference: 'high-performance' });
  if (!adapter && choice === 'webgpu') throw inputError('This browser has no WebGPU adapter. Use the cpu back end.');
  if (!adapter) return openWasmBackend(threads, readMapped);
  const { isSoftwareAdapter, createWebGpuBackend } = await import('../webgpu/backend.js');
  return choice === 'auto' && isSoftwareAdapter(adapter)
    ? openWasmBackend(threads, readMapped)
    : createWebGpuBackend(adapter, readMapped);
}
