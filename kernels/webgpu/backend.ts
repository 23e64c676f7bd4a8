import { sleep } from '../../shared/async/abort.js';
import { countBytes, countElements, type TensorSpec } from '../../shared/tensor/tensor.js';
import { type Backend, getOrThrow, type ReadMapped } from '../backend.js';
import { MappedTensorCache, readExpanded } from '../mapped-tensors.js';
import { FUSED_OPS } from './fused/lower.js';
import { type DeviceWaiter, GpuContext, type GpuCounters } from './gpu-context.js';
import { GpuProgram, type GpuStore } from './program.js';
import { splitTables } from './split-large-tensors.js';
import { chooseTuning, describeAdapter, isSoftwareAdapter, type KernelTuning } from './tuning.js';

export { describeAdapter, isSoftwareAdapter };

/** A call may fail a moment before the device says that it is lost. */
const DEVICE_LOSS_GRACE_MS = 250;

export interface WebGpuBackend extends Backend {
  readonly counters: Readonly<GpuCounters>;
}

export interface WebGpuOptions {
  /** By default, the one that suits the adapter. */
  readonly tuning?: KernelTuning;
  /** How to wait for a software adapter. Busy polling would take a core from its driver. */
  readonly waitIdly?: DeviceWaiter;
}

export async function createWebGpuBackend(
  adapter: GPUAdapter,
  readMapped: ReadMapped,
  { tuning = chooseTuning(adapter), waitIdly }: WebGpuOptions = {},
): Promise<WebGpuBackend> {
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  const device = await adapter.requestDevice({ requiredLimits: { maxBufferSize, maxStorageBufferBindingSize } });
  const gpu = new GpuContext(device, isSoftwareAdapter(adapter) ? waitIdly : undefined);
  const programs = new Map<number, GpuProgram>();
  const stores = new Map<number, GpuStore>();
  const mapped = new MappedTensorCache(
    async (tensor) => {
      const { data } = await readExpanded(readMapped, tensor);
      const buffer = gpu.allocate(data.length);
      gpu.upload(buffer, data);
      // An upload holds a second copy in memory until it completes.
      await gpu.waitForIdle();
      return buffer;
    },
    (buffer) => gpu.free(buffer),
  );
  /** Gives variables new buffers. The store object is replaced too, because programs cache their bind groups by it. */
  const replaceVariables = (handle: number, variables: GpuStore) => {
    const old = getOrThrow(stores, handle);
    for (const [name, { buffer }] of old) if (variables.has(name)) gpu.free(buffer);
    stores.set(handle, new Map([...old, ...variables]));
  };
  const zeros = (spec: TensorSpec) => ({ buffer: gpu.allocate(countElements(spec.shape)), spec });
  return {
    info: { name: 'webgpu', device: describeAdapter(adapter) + (isSoftwareAdapter(adapter) ? ' (software)' : '') },
    fusedOps: FUSED_OPS,
    counters: gpu.counters,
    async compile(handle, graph) {
      programs.set(
        handle,
        await GpuProgram.compile(gpu, splitTables(graph, maxStorageBufferBindingSize), tuning, mapped),
      );
    },
    async write(handle, tensors) {
      const store: GpuStore = stores.get(handle) ?? new Map();
      stores.set(handle, store);
      for (const [name, { dtype, shape, data }] of Object.entries(tensors)) {
        if (!store.has(name)) store.set(name, zeros({ dtype, shape }));
        gpu.upload(getOrThrow(store, name).buffer, data);
      }
    },
    async allocate(handle, specs) {
      replaceVariables(handle, new Map(Object.entries(specs).map(([name, spec]) => [name, zeros(spec)])));
    },
    async selectRows(handle, names, rows) {
      const encoder = gpu.device.createCommandEncoder();
      const selected: GpuStore = new Map();
      for (const name of names) {
        const { buffer, spec } = getOrThrow(getOrThrow(stores, handle), name);
        const copy = zeros({ ...spec, shape: spec.shape.with(0, rows.length) });
        const bytes = countBytes({ ...spec, shape: spec.shape.slice(1) });
        for (const [to, from] of rows.entries())
          encoder.copyBufferToBuffer(buffer, from * bytes, copy.buffer, to * bytes, bytes);
        selected.set(name, copy);
      }
      await gpu.submit(encoder);
      replaceVariables(handle, selected);
    },
    run: (program, store, inputs) => getOrThrow(programs, program).run(getOrThrow(stores, store), inputs),
    async read(store, names) {
      const tensors = await gpu.download(names.map((name) => getOrThrow(getOrThrow(stores, store), name)));
      return Object.fromEntries(names.map((name, i) => [name, tensors[i]]));
    },
    async release(handle) {
      programs.get(handle)?.release();
      programs.delete(handle);
      for (const { buffer } of stores.get(handle)?.values() ?? []) gpu.free(buffer);
      stores.delete(handle);
    },
    isLost: () => Promise.race([gpu.device.lost.then(() => true), sleep(DEVICE_LOSS_GRACE_MS).then(() => false)]),
    async close() {
      await gpu.device.queue.onSubmittedWorkDone();
      gpu.device.destroy();
    },
  };
}
