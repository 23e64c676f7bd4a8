import { sleep } from '../../shared/async/abort.js';
import { mapValues } from '../../shared/objects.js';
import { countBytes, type MappedTensor, type TensorSpec, type TensorSpecs } from '../../shared/tensor/tensor.js';
import { type Backend, type BackendInfo, getOrThrow, type ReadMapped, type StoreRead } from '../backend.js';
import type { Graph } from '../graph/ir.js';
import { MappedTensorCache } from '../mapped-tensors.js';
import { readBufferParts } from './buffer-reader.js';
import type { CommandOwner } from './command-queue.js';
import type { GpuVariables } from './compiled-plan.js';
import { FUSED_OPS } from './fused/lower.js';
import { type BufferContent, OutOfMemoryError } from './gpu-context.js';
import { GpuProgram, readTensors, toGpuVariable, uploadConstants } from './program.js';
import type { GpuSession } from './session.js';
import { splitTables } from './split-large-tensors.js';
import type { KernelTuning } from './tuning.js';

/** A call may fail a moment before the device says that it is lost. */
const DEVICE_LOSS_GRACE_MS = 250;

/** If a submission fails, the variables that it should have changed are wrong, and each later call on them fails. */
interface GpuStore extends CommandOwner {
  variables: GpuVariables;
}

/** Groups the rows that follow one another both before and after a selection, so that each group is one copy. */
function findConsecutiveRuns(rows: readonly number[]) {
  const runs: { from: number; to: number; length: number }[] = [];
  for (const [to, from] of rows.entries()) {
    const last = runs.at(-1);
    if (last && last.from + last.length === from) last.length++;
    else runs.push({ from, to, length: 1 });
  }
  return runs;
}

/** A back end with one tuning. Several may use a session in turn, and closing one leaves the device open. */
export function createSessionBackend(
  session: GpuSession,
  tuning: KernelTuning,
  readMapped: ReadMapped,
  info: Omit<BackendInfo, 'name' | 'f16'>,
): Backend {
  const { gpu, queue, pool } = session;
  const graphs = new Map<number, Graph>();
  /** The graphs that are on the device. One that was dropped to free memory is loaded again when it runs. */
  const programs = new Map<number, GpuProgram>();
  const stores = new Map<number, GpuStore>();
  const mappedTensors = new MappedTensorCache(uploadMapped, ({ buffer }) => queue.free([buffer]));

  async function uploadMapped(tensor: MappedTensor) {
    const [uploaded] = await uploadConstants(session, [await readBufferParts(readMapped, tensor)]);
    // An upload holds a second copy in memory until it completes.
    await queue.finish();
    return uploaded;
  }

  async function getProgram(handle: number): Promise<GpuProgram> {
    const program =
      programs.get(handle) ?? (await GpuProgram.load(session, getOrThrow(graphs, handle), tuning, mappedTensors));
    programs.set(handle, program);
    return program;
  }

  /** If memory runs out, frees all that is only cached, such as an earlier job's frozen weights, and tries once more. */
  async function retryWithFreedCaches<T>(allocate: () => Promise<T>): Promise<T> {
    try {
      return await allocate();
    } catch (error) {
      if (!(error instanceof OutOfMemoryError)) throw error;
      for (const program of programs.values()) program.release();
      programs.clear();
      pool.clear();
      await queue.finish();
      return allocate();
    }
  }

  /** Makes a store the owner of the commands that follow. */
  function workFor(handle: number): GpuStore {
    const store = getOrThrow(stores, handle);
    queue.workFor(store);
    return store;
  }

  async function createVariables(specs: TensorSpecs, getContent: (spec: TensorSpec, name: string) => BufferContent) {
    const entries = Object.entries(specs);
    const contents = entries.map(([name, spec]) => getContent(spec, name));
    const buffers = await retryWithFreedCaches(() => gpu.allocate(contents));
    return new Map(entries.map(([name, { dtype, shape }], i) => [name, toGpuVariable(buffers[i], { dtype, shape })]));
  }

  function setVariables(store: GpuStore, variables: GpuVariables): void {
    if (variables.size === 0) return;
    queue.free([...store.variables].flatMap(([name, { buffer }]) => (variables.has(name) ? [buffer] : [])));
    store.variables = new Map([...store.variables, ...variables]);
  }

  function readMany(reads: readonly StoreRead[]) {
    queue.workFor(...reads.map(({ store }) => getOrThrow(stores, store)));
    const sets = reads.map(({ store, names }) =>
      names.map((name) => [name, getOrThrow(getOrThrow(stores, store).variables, name)] as const),
    );
    return readTensors(queue, sets);
  }

  async function release(handle: number): Promise<void> {
    programs.get(handle)?.release();
    programs.delete(handle);
    graphs.delete(handle);
    const store = stores.get(handle);
    if (!store) return;
    queue.free([...store.variables.values()].map(({ buffer }) => buffer));
    stores.delete(handle);
    pool.shrink();
  }

  return {
    info: { name: 'webgpu', ...info, f16: tuning.matmul.operandType === 'f16' },
    fusedOps: FUSED_OPS,
    async compile(handle, graph) {
      graphs.set(handle, splitTables(graph, gpu.device.limits.maxStorageBufferBindingSize));
    },
    async write(handle, tensors) {
      if (!stores.has(handle)) stores.set(handle, { variables: new Map() });
      const store = workFor(handle);
      const added: Record<string, TensorSpec> = {};
      for (const [name, tensor] of Object.entries(tensors)) {
        const variable = store.variables.get(name);
        if (variable) queue.upload(variable.buffer, tensor.data);
        else added[name] = tensor;
      }
      setVariables(store, await createVariables(added, (_, name) => [tensors[name].data]));
    },
    async allocate(handle, specs) {
      setVariables(workFor(handle), await createVariables(specs, countBytes));
    },
    async selectRows(handle, names, rows) {
      const store = workFor(handle);
      const old = Object.fromEntries(names.map((name) => [name, getOrThrow(store.variables, name)]));
      const specs = mapValues(old, ({ spec }) => ({ ...spec, shape: spec.shape.with(0, rows.length) }));
      const selected = await createVariables(specs, countBytes);
      const runs = findConsecutiveRuns(rows);
      for (const [name, { buffer, size }] of selected) {
        const rowBytes = size / rows.length;
        for (const { from, to, length } of runs)
          queue.copy(old[name].buffer, from * rowBytes, buffer, to * rowBytes, length * rowBytes);
      }
      setVariables(store, selected);
    },
    async run(program, store, inputs) {
      const { variables } = workFor(store);
      const runStep = await retryWithFreedCaches(async () => (await getProgram(program)).prepare(variables, inputs));
      return runStep();
    },
    read: async (store, names) => (await readMany([{ store, names }]))[0],
    readMany: async (reads) => readMany(reads),
    release,
    isLost: () => Promise.race([gpu.device.lost.then(() => true), sleep(DEVICE_LOSS_GRACE_MS).then(() => false)]),
    async close() {
      for (const handle of [...graphs.keys(), ...stores.keys()]) await release(handle);
      pool.clear();
    },
  };
}
