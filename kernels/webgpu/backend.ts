import { countOf, type TensorSpec } from '../../shared/tensor.js';
import { pause } from '../../shared/turns.js';
import { type Backend, lookUp, type ReadMapped } from '../backend.js';
import { MappedCopies } from '../mapped.js';
import { Gpu, type GpuCounters, type Wait } from './gpu.js';
import { GpuProgram, type GpuStore } from './program.js';
import { splitTables } from './tables.js';
import { describeAdapter, isSoftware, type Tuning, tuningFor } from './tuning.js';

export { describeAdapter, isSoftware };

/** A call may fail a moment before the device says that it is lost. */
const LOSS_NOTICE_MS = 250;

export interface WebGpuBackend extends Backend {
  readonly counters: Readonly<GpuCounters>;
}

export interface WebGpuOptions {
  /** By default, the one that suits the adapter. */
  readonly tuning?: Tuning;
  /** Used on a software adapter, which needs the cores that waiting may take. */
  readonly waitIdly?: Wait;
}

export async function webgpuBackend(
  adapter: GPUAdapter,
  readMapped: ReadMapped,
  { tuning = tuningFor(adapter), waitIdly }: WebGpuOptions = {},
): Promise<WebGpuBackend> {
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  const device = await adapter.requestDevice({ requiredLimits: { maxBufferSize, maxStorageBufferBindingSize } });
  const gpu = new Gpu(device, isSoftware(adapter) ? waitIdly : undefined);
  const programs = new Map<number, GpuProgram>();
  const stores = new Map<number, GpuStore>();
  const mapped = new MappedCopies(
    async (tensor) => {
      const { data } = await readMapped(tensor);
      const buffer = gpu.allocate(data.length);
      gpu.upload(buffer, data);
      // Until it has landed, an upload holds a second copy.
      await gpu.settle();
      return buffer;
    },
    (buffer) => gpu.free(buffer),
  );
  /** Gives variables new buffers. The store is a new one too, so that no program keeps bindings to the old. */
  const replace = (handle: number, variables: GpuStore) => {
    const old = lookUp(stores, handle);
    for (const [name, { buffer }] of old) if (variables.has(name)) gpu.free(buffer);
    stores.set(handle, new Map([...old, ...variables]));
  };
  const zeros = (spec: TensorSpec) => ({ buffer: gpu.allocate(countOf(spec.shape)), spec });
  return {
    info: { name: 'webgpu', device: describeAdapter(adapter) + (isSoftware(adapter) ? ' (software)' : '') },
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
        gpu.upload(lookUp(store, name).buffer, data);
      }
    },
    async allocate(handle, specs) {
      replace(handle, new Map(Object.entries(specs).map(([name, spec]) => [name, zeros(spec)])));
    },
    async selectRows(handle, names, rows) {
      const encoder = gpu.device.createCommandEncoder();
      const selected: GpuStore = new Map();
      for (const name of names) {
        const { buffer, spec } = lookUp(lookUp(stores, handle), name);
        const copy = zeros({ ...spec, shape: spec.shape.with(0, rows.length) });
        const bytes = 4 * countOf(spec.shape.slice(1));
        for (const [to, from] of rows.entries())
          encoder.copyBufferToBuffer(buffer, from * bytes, copy.buffer, to * bytes, bytes);
        selected.set(name, copy);
      }
      await gpu.submit(encoder);
      replace(handle, selected);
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
    isLost: () => Promise.race([gpu.device.lost.then(() => true), pause(LOSS_NOTICE_MS).then(() => false)]),
    async close() {
      await gpu.device.queue.onSubmittedWorkDone();
      gpu.device.destroy();
    },
  };
}
