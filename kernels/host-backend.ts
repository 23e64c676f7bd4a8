import { freeBuffer } from '../shared/free-buffer.js';
import { mapValues } from '../shared/objects.js';
import { takeRows } from '../shared/tensor/rows.js';
import { type HostTensor, type Tensors, withData, zeros } from '../shared/tensor/tensor.js';
import { type Backend, type BackendInfo, getOrThrow } from './backend.js';
import { bindSizes, type Graph, getResultNodes, type OpOf } from './graph/ir.js';
import type { Sizes } from './graph/shape.js';

export interface HostProgram {
  /** Returns a function from a result node's position to its value. No two values share a buffer. */
  run(variables: ReadonlyMap<string, HostTensor>, inputs: Tensors, sizes: Sizes): Promise<(node: number) => HostTensor>;
  release(): Promise<void>;
}

/**
 * Frees a tensor at once. Left to the garbage collector, the weights of hundreds of steps pile up and every step runs
 * on fresh pages, which doubles the time of a small MLP's step.
 */
const discard = ({ data }: HostTensor) => freeBuffer(data);

function spliceInPlace(target: HostTensor, values: HostTensor, start: number): void {
  const [length, width] = target.shape.slice(-2);
  const writeLength = values.shape[values.shape.length - 2];
  if (start < 0 || start + writeLength > length)
    throw new RangeError(`Cannot write ${start}..${start + writeLength} of ${length}`);
  const block = writeLength * width;
  for (let i = 0; i * block < values.data.length; i++)
    target.data.set(values.data.subarray(i * block, (i + 1) * block), (i * length + start) * width);
}

/** A back end whose variables live in ordinary memory. It never writes into a tensor that a caller has seen. */
export function createHostBackend(
  info: BackendInfo,
  compile: (graph: Graph, threads?: number, memoryBytes?: number) => Promise<HostProgram>,
): Backend {
  const programs = new Map<number, { graph: Graph; program: HostProgram }>();
  const stores = new Map<number, Map<string, HostTensor>>();
  /** Tensors that only one variable holds and no caller has seen. Only these may be freed or written in place. */
  const unshared = new WeakSet<HostTensor>();
  const setOwned = (store: number, name: string, tensor: HostTensor) => {
    const variables = getOrThrow(stores, store);
    const old = variables.get(name);
    if (old && unshared.has(old)) discard(old);
    unshared.add(tensor);
    variables.set(name, tensor);
  };
  const backend: Backend = {
    info,
    async compile(handle, graph, ...limits) {
      programs.set(handle, { graph, program: await compile(graph, ...limits) });
    },
    async write(store, tensors) {
      stores.set(store, new Map([...(stores.get(store) ?? []), ...Object.entries(tensors)]));
    },
    async allocate(store, specs) {
      for (const [name, spec] of Object.entries(specs)) setOwned(store, name, zeros(spec));
    },
    async selectRows(store, names, rows) {
      for (const name of names) setOwned(store, name, takeRows(getOrThrow(getOrThrow(stores, store), name), rows));
    },
    async run(handle, store, inputs) {
      const { graph, program } = getOrThrow(programs, handle);
      const variables = getOrThrow(stores, store);
      const getResult = await program.run(variables, inputs, bindSizes(graph, inputs));
      const resultNodes = getResultNodes(graph);
      const outputs = mapValues(graph.outputs, getResult);
      const results = mapValues(graph.updates, getResult);
      for (const { variable, values, start } of graph.splices) {
        const { name } = graph.nodes[variable].op as OpOf<'variable'>;
        const old = getOrThrow(variables, name);
        if (!unshared.has(old)) setOwned(store, name, withData(old, old.data.slice()));
        spliceInPlace(getOrThrow(variables, name), getResult(values), getResult(start).data[0]);
      }
      for (const [name, node] of Object.entries(graph.updates)) {
        setOwned(store, name, results[name]);
        if (resultNodes.indexOf(node) !== resultNodes.lastIndexOf(node)) unshared.delete(results[name]);
      }
      return outputs;
    },
    async read(store, names) {
      const entries = names.map((name) => [name, getOrThrow(getOrThrow(stores, store), name)] as const);
      for (const [, tensor] of entries) unshared.delete(tensor);
      return Object.fromEntries(entries);
    },
    async release(handle) {
      await programs.get(handle)?.program.release();
      programs.delete(handle);
      stores.delete(handle);
    },
    async close() {
      for (const handle of [...programs.keys(), ...stores.keys()]) await backend.release(handle);
    },
  };
  return backend;
}
