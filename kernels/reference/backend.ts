import { arrayTypes } from '../../shared/tensor.js';
import { type Backend, lookUp, type ReadMapped } from '../backend.js';
import { hostBackend } from '../host-backend.js';
import { MappedCopies } from '../mapped.js';
import { interpret } from './interpret.js';

/** Slow and plain. Within a step it computes in float64; what a step gives back is rounded to its declared type. */
export function referenceBackend(readMapped: ReadMapped): Backend {
  const mapped = new MappedCopies(readMapped);
  return hostBackend({ name: 'reference', device: 'float64 interpreter' }, async (graph) => {
    const { copies, release } = await mapped.acquire(graph);
    return {
      async run(variables, inputs, sizes) {
        const values = interpret(
          graph,
          (op) =>
            op.kind === 'mapped'
              ? lookUp(copies, op)
              : op.kind === 'input'
                ? inputs[op.name]
                : lookUp(variables, op.name),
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
