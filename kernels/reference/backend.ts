import { arrayTypes } from '../../shared/tensor.js';
import { type Backend, lookUp } from '../backend.js';
import { hostBackend } from '../host-backend.js';
import { interpret } from './interpret.js';

/** Slow and plain. Within a step it computes in float64; what a step gives back is rounded to its declared type. */
export const referenceBackend = (): Backend =>
  hostBackend({ name: 'reference', device: 'float64 interpreter' }, async (graph) => ({
    async run(variables, inputs, sizes) {
      const values = interpret(
        graph,
        ({ kind, name }) => (kind === 'input' ? inputs[name] : lookUp(variables, name)),
        sizes,
      );
      return (node) => {
        const { dtype } = graph.nodes[node];
        return { dtype, shape: values[node].shape, data: new arrayTypes[dtype](values[node].data) };
      };
    },
    async release() {},
  }));
