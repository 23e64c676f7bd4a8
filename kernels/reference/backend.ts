import { arrayTypes } from '../../shared/tensor/tensor.js';
import { type Backend, getOrThrow, type ReadMapped } from '../backend.js';
import type { LeafOp } from '../graph/ir.js';
import { createHostBackend } from '../host-backend.js';
import { MappedTensorCache, readExpanded } from '../mapped-tensors.js';
import { interpret } from './interpret.js';

/**
 * A slow, simple back end for tests. It computes each step in float64, and rounds the results to their declared types.
 */
export function createReferenceBackend(readMapped: ReadMapped): Backend {
  const mapped = new MappedTensorCache((tensor) => readExpanded(readMapped, tensor));
  return createHostBackend({ name: 'reference', device: 'float64 interpreter' }, async (graph) => {
    const { copies, release } = await mapped.acquire(graph);
    return {
      async run(variables, inputs, sizes) {
        const readLeaf = (op: LeafOp) => {
          if (op.kind === 'mapped') return getOrThrow(copies, op);
          return op.kind === 'input' ? inputs[op.name] : getOrThrow(variables, op.name);
        };
        const values = interpret(graph, readLeaf, sizes);
        return (node) => {
          const { dtype } = graph.nodes[node];
          return { dtype, shape: values[node].shape, data: new arrayTypes[dtype](values[node].data) };
        };
      },
      release: async () => release(),
    };
  });
}
