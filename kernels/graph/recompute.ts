// Activation recomputation, also called gradient checkpointing (Chen et al., 2016).
import { mapValues } from '../../shared/objects.js';
import type { Tensor } from './tensor.js';
import { collectAncestors, type Traced } from './trace.js';

/**
 * Returns `body(x)`, and has a backward pass compute the values inside `body` again instead of keeping them. That trades time
 * for memory. Random values are drawn the same both times. Where calls are nested, the outermost counts.
 */
export function recomputed(x: Tensor, body: (x: Tensor) => Tensor): Tensor {
  const result = body(x);
  // Whatever was traced before `x` lies outside the body.
  const inside = new Set([result]);
  for (const tensor of inside) for (const arg of tensor.args) if (arg.id > x.id && arg.args.length > 0) inside.add(arg);
  inside.delete(result);
  for (const tensor of inside) x.trace.recomputedBodies.set(tensor, result);
  return result;
}

/**
 * Rewrites `gradients` to read copies of the values inside recomputed bodies. `forward` has the tensors of the forward pass.
 * Each copy is traced just before its first reader, and a back end runs nodes in the order in which they were traced.
 */
export function applyRecomputation(gradients: Traced, forward: ReadonlySet<Tensor>): Traced {
  const copies = new Map<Tensor, Tensor>();
  const copy = (tensor: Tensor, body: Tensor): Tensor => {
    const { trace, op, args } = tensor;
    if (trace.recomputedBodies.get(tensor) !== body) return isFixed(tensor) ? tensor : markCopy(tensor, body);
    const copied =
      copies.get(tensor) ??
      trace.node(
        op,
        args.map((arg) => copy(arg, body)),
        tensor,
      );
    copies.set(tensor, copied);
    return copied;
  };

  const rewritten = new Map<Tensor, Tensor>();
  const rewrite = (tensor: Tensor) => {
    const body = tensor.trace.recomputedBodies.get(tensor);
    return rewritten.get(tensor) ?? (body ? copy(tensor, body) : tensor);
  };
  for (const tensor of collectAncestors(Object.values(gradients))) {
    if (!forward.has(tensor)) rewritten.set(tensor, tensor.trace.node(tensor.op, tensor.args.map(rewrite), tensor));
  }
  return mapValues(gradients, rewrite);
}

/** Weights and constants. Back ends must see a frozen matrix as what it is, so these are never marked. */
const isFixed = ({ op, args }: Tensor) => args.length === 0 && op.kind !== 'input';

/** The same values under another node. Without it, the trace would merge each copy with its original. */
const markCopy = (tensor: Tensor, body: Tensor) =>
  tensor.trace.node({ kind: 'reshape', copy: body.id }, [tensor], tensor);
