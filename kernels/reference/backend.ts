import { arrayTypes } from '../../shared/tensor/tensor.js';
import { type Backend, getOrThrow, type ReadMapped } from '../backend.js';
import { createHostBackend } from '../host-backend.js';
import { MappedTensorCache } from '../mapped-tensors.js';
import { interpret } from './interpret.js';

/** Slow and plain. Within a step it computes in float64; what a step gives back is rounded to its declared type. */
export function createReferenceBackend(readMapped: ReadMapped): Backend {
  const mapped = new MappedTensorCache(readMapped);
  return createHostBackend({ name: 'reference', device: 'float64 interpreter' }, async (graph) => {
    const { copies, release } = await mapped.acquire(graph);
    return {
      async run(variables, inputs, sizes) {
        const values = interpret(
          graph,
          (op) =>
            op.kind === 'mapped'
              ? getOrThrow(copies, op)
              : op.kind === 'input'
                ? inputs[op.name]
                : getOrThrow(variables, op.name),
          sizes,
        );
        return (node) => {
          const { dtype } = graph.nodes[node];
          return { dtype, shape: values[node].shape, data: new arrayTypes[dtype](values[node].data) };
        };
      },
      release: async () => release(),
    };
  });
}
