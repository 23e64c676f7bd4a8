import { mapValues } from '../shared/records.js';
import type { HostTensor, Tensors } from '../shared/tensor.js';
import { type Backend, type BackendInfo, lookUp } from './backend.js';
import { bindSizes, type Graph } from './graph/ir.js';
import type { Sizes } from './graph/shape.js';

export interface HostProgram {
  /** Gives the value of each node that is an output or an update, by its position, each in a buffer of its own. */
  run(variables: ReadonlyMap<string, HostTensor>, inputs: Tensors, sizes: Sizes): Promise<(node: number) => HostTensor>;
  release(): Promise<void>;
}

const drain = new MessageChannel().port1;
drain.close();

/**
 * Frees a buffer now, by sending it to a closed port. Left to the garbage collector, the weights of hundreds of steps
 * pile up and every step runs on fresh pages, which doubles the time of a small MLP's step.
 */
const free = ({ data }: HostTensor) => drain.postMessage(null, [data.buffer]);

/** A back end whose variables live in ordinary memory. A step replaces them and never writes into them. */
export function hostBackend(info: BackendInfo, compile: (graph: Graph) => Promise<HostProgram>): Backend {
  const programs = new Map<number, { graph: Graph; program: HostProgram }>();
  const stores = new Map<number, Map<string, HostTensor>>();
  /** Results that one variable holds and no caller has seen. */
  const unshared = new WeakSet<HostTensor>();
  const backend: Backend = {
    info,
    async compile(handle, graph) {
      programs.set(handle, { graph, program: await compile(graph) });
    },
    async write(store, tensors) {
      stores.set(store, new Map([...(stores.get(store) ?? []), ...Object.entries(tensors)]));
    },
    async run(handle, store, inputs) {
      const { graph, program } = lookUp(programs, handle);
      const variables = lookUp(stores, store);
      const resultOf = await program.run(variables, inputs, bindSizes(graph, inputs));
      const kept = [...Object.values(graph.updates), ...Object.values(graph.outputs)];
      const outputs = mapValues(graph.outputs, resultOf);
      const results = mapValues(graph.updates, resultOf);
      for (const [name, node] of Object.entries(graph.updates)) {
        const [old, result] = [lookUp(variables, name), results[name]];
        if (unshared.has(old)) free(old);
        if (kept.indexOf(node) === kept.lastIndexOf(node)) unshared.add(result);
        variables.set(name, result);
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
