import { free } from '../shared/free.js';
import { mapValues } from '../shared/records.js';
import { type HostTensor, type Tensors, withData, zeros } from '../shared/tensor.js';
import { takeRows } from '../shared/tensor-rows.js';
import { type Backend, type BackendInfo, lookUp } from './backend.js';
import { bindSizes, type Graph, type OpOf, resultsOf } from './graph/ir.js';
import type { Sizes } from './graph/shape.js';

export interface HostProgram {
  /** Gives the value of each node that is a result, by its position, each in a buffer of its own. */
  run(variables: ReadonlyMap<string, HostTensor>, inputs: Tensors, sizes: Sizes): Promise<(node: number) => HostTensor>;
  release(): Promise<void>;
}

/**
 * Left to the garbage collector, the weights of hundreds of steps
 * pile up and every step runs on fresh pages, which doubles the time of a small MLP's step.
 */
const discard = ({ data }: HostTensor) => free(data);

function splice(target: HostTensor, values: HostTensor, start: number): void {
  const [length, width] = target.shape.slice(-2);
  const given = values.shape[values.shape.length - 2];
  if (start < 0 || start + given > length) throw new RangeError(`Cannot write ${start}..${start + given} of ${length}`);
  const block = given * width;
  for (let i = 0; i * block < values.data.length; i++)
    target.data.set(values.data.subarray(i * block, (i + 1) * block), (i * length + start) * width);
}

/** A back end whose variables live in ordinary memory. It never writes into a tensor that a caller has seen. */
export function hostBackend(info: BackendInfo, compile: (graph: Graph) => Promise<HostProgram>): Backend {
  const programs = new Map<number, { graph: Graph; program: HostProgram }>();
  const stores = new Map<number, Map<string, HostTensor>>();
  /** Results that one variable holds and no caller has seen. */
  const unshared = new WeakSet<HostTensor>();
  const own = (store: number, name: string, tensor: HostTensor) => {
    const variables = lookUp(stores, store);
    const old = variables.get(name);
    if (old && unshared.has(old)) discard(old);
    unshared.add(tensor);
    variables.set(name, tensor);
  };
  const backend: Backend = {
    info,
    async compile(handle, graph) {
      programs.set(handle, { graph, program: await compile(graph) });
    },
    async write(store, tensors) {
      stores.set(store, new Map([...(stores.get(store) ?? []), ...Object.entries(tensors)]));
    },
    async allocate(store, specs) {
      for (const [name, spec] of Object.entries(specs)) own(store, name, zeros(spec));
    },
    async selectRows(store, names, rows) {
      for (const name of names) own(store, name, takeRows(lookUp(lookUp(stores, store), name), rows));
    },
    async run(handle, store, inputs) {
      const { graph, program } = lookUp(programs, handle);
      const variables = lookUp(stores, store);
      const resultOf = await program.run(variables, inputs, bindSizes(graph, inputs));
      const kept = resultsOf(graph);
      const outputs = mapValues(graph.outputs, resultOf);
      const results = mapValues(graph.updates, resultOf);
      for (const { variable, values, start } of graph.splices) {
        const { name } = graph.nodes[variable].op as OpOf<'variable'>;
        const old = lookUp(variables, name);
        if (!unshared.has(old)) own(store, name, withData(old, old.data.slice()));
        splice(lookUp(variables, name), resultOf(values), resultOf(start).data[0]);
      }
      for (const [name, node] of Object.entries(graph.updates)) {
        own(store, name, results[name]);
        if (kept.indexOf(node) !== kept.lastIndexOf(node)) unshared.delete(results[name]);
      }
      return outputs;
    },
    async read(store, names) {
      const entries = names.map((name) => [name, lookUp(lookUp(stores, store), name)] as const);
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
