import { gradients } from './autodiff.js';
import type { FusedOp } from './fused-ops.js';
import type { Tensor } from './tensor.js';
import { collectAncestors } from './trace.js';

/** A fused op's function, in primitives. */
type Composition = (args: readonly Tensor[]) => Tensor;

/**
 * Makes a fused op the gradient of `result`. That op takes the arguments of `result`, then `saved`, and last the gradient of
 * `result`. It is itself differentiated through `compose`, so second derivatives need no kernels of their own.
 */
export function setFusedGradient(
  result: Tensor,
  compose: Composition,
  gradientOp: (position: number) => FusedOp,
  saved: readonly Tensor[] = [],
): void {
  const { trace, args } = result;
  trace.customGradients.set(result, (resultGradient, position) => {
    const gradient = trace.node(gradientOp(position), [...args, ...saved, resultGradient], args[position]);
    const composeGradient: Composition = (operands) =>
      partialGradient(compose, operands.slice(0, args.length), operands[operands.length - 1], position);
    trace.customGradients.set(gradient, (outer, by) => partialGradient(composeGradient, gradient.args, outer, by));
    return gradient;
  });
}

/**
 * From the gradient of `compose(args)`, gives that of the argument at `position`.
 *
 * The arguments may depend on each other, and `gradients` would follow those paths too. So it works on placeholders, for which
 * the real tensors are then substituted.
 */
function partialGradient(
  compose: Composition,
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
