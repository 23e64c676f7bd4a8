import { gradients } from './autodiff.js';
import type { Tensor } from './tensor.js';
import { collectAncestors } from './trace.js';

/**
 * From the gradient of `compose(args)`, gives that of the argument at `position` in primitives. A fused gradient op is
 * differentiated this way, so second derivatives need no kernels of their own.
 *
 * The arguments may depend on each other, and `gradients` would follow those paths too. So it works on placeholders, for which
 * the real tensors are then substituted.
 */
export function partialGradient(
  compose: (args: readonly Tensor[]) => Tensor,
  args: readonly Tensor[],
  resultGradient: Tensor,
  position: number,
): Tensor {
  const { trace } = resultGradient;
  const actual = [resultGradient, ...args];
  const placeholders = actual.map((tensor, i) =>
    trace.node({ kind: 'input', name: `placeholder ${resultGradient.id}.${i}` }, [], tensor),
  );
  const [weights, ...operands] = placeholders;
  const { gradient } = gradients(compose(operands).mul(weights).sum(), { gradient: operands[position] });

  const substitutes = new Map(placeholders.map((placeholder, i) => [placeholder, actual[i]]));
  const substitute = (tensor: Tensor) => substitutes.get(tensor) ?? tensor;
  for (const tensor of collectAncestors([gradient])) {
    if (!substitutes.has(tensor)) substitutes.set(tensor, trace.node(tensor.op, tensor.args.map(substitute), tensor));
  }
  return substitute(gradient);
}
