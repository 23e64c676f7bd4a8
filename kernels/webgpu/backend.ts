import { countOf } from '../../shared/tensor.js';
import { type Backend, lookUp } from '../backend.js';
import { Gpu, type GpuCounters } from './gpu.js';
import { GpuProgram, type GpuStore } from './program.js';

export interface WebGpuBackend extends Backend {
  readonly counters: Readonly<GpuCounters>;
}

export const describeAdapter = ({ info }: GPUAdapter): string =>
  [info.vendor, info.device, info.description].filter(Boolean).join(', ') || 'unnamed adapter';

/** Whether the "GPU" is a driver that runs on the CPU, and so is far slower than the cpu back end. */
export const isSoftware = (adapter: GPUAdapter): boolean =>
  adapter.info.isFallbackAdapter || /llvmpipe|lavapipe|swiftshader|basic.render/i.test(describeAdapter(adapter));

export async function webgpuBackend(adapter: GPUAdapter): Promise<WebGpuBackend> {
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  const gpu = new Gpu(await adapter.requestDevice({ requiredLimits: { maxBufferSize, maxStorageBufferBindingSize } }));
  const programs = new Map<number, GpuProgram>();
  const stores = new Map<number, GpuStore>();
  return {
    info: { name: 'webgpu', device: describeAdapter(adapter) + (isSoftware(adapter) ? ' (software)' : '') },
    counters: gpu.counters,
    async compile(handle, graph) {
      programs.set(handle, await GpuProgram.compile(gpu, graph));
    },
    async write(handle, tensors) {
      const store: GpuStore = stores.get(handle) ?? new Map();
      stores.set(handle, store);
      for (const [name, { dtype, shape, data }] of Object.entries(tensors)) {
        if (!store.has(name)) store.set(name, { buffer: gpu.allocate(countOf(shape)), spec: { dtype, shape } });
        gpu.upload(lookUp(store, name).buffer, data);
      }
    },
    run: (program, store, inputs) => lookUp(programs, program).run(lookUp(stores, store), inputs),
    async read(store, names) {
      const tensors = await gpu.download(names.map((name) => lookUp(lookUp(stores, store), name)));
      return Object.fromEntries(names.map((name, i) => [name, tensors[i]]));
    },
    async release(handle) {
      programs.get(handle)?.release();
      programs.delete(handle);
      for (const { buffer } of stores.get(handle)?.values() ?? []) gpu.free(buffer);
      stores.delete(handle);
    },
    async close() {
      await gpu.device.queue.onSubmittedWorkDone();
      gpu.device.destroy();
    },
  };
}
