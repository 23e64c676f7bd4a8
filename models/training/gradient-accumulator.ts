import { gradients } from '../../kernels/graph/autodiff.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Trace, Traced } from '../../kernels/graph/trace.js';
import { mapValues, withPrefix } from '../../shared/objects.js';
import type { TensorSpecs, Tensors } from '../../shared/tensor/tensor.js';
import { zerosLike } from '../../shared/tensor/weights.js';
import { traceVariables } from '../nn/layer.js';

const PREFIX = 'gradient.';

/** Sums gradients on the device over several batches, so that one optimiser step can cover more than fits in memory. */
export class GradientAccumulator {
  constructor(private readonly parameters: TensorSpecs) {}

  /** The sums at zero, all named `gradient.<...>`. Load them beside the weights. */
  initialState(): Tensors {
    return withPrefix(PREFIX, zerosLike(this.parameters));
  }

  /** In a traced step: adds the gradients of `loss` to the sums. */
  add(loss: Tensor): void {
    const { trace } = loss;
    for (const [name, gradient] of Object.entries(gradients(loss, traceVariables(trace, this.parameters))))
      trace.assign(PREFIX + name, trace.variable(PREFIX + name).add(gradient));
  }

  /** In a traced step: passes the sums to `apply`, such as an optimiser's `applyGradients`, and resets them to zero. */
  flush(trace: Trace, apply: (sums: Traced) => void): void {
    const sums = mapValues(this.parameters, (_, name) => trace.variable(PREFIX + name));
    apply(sums);
    for (const [name, { shape }] of Object.entries(sums))
      trace.assign(PREFIX + name, trace.constant(0).broadcastTo(shape));
  }
}
