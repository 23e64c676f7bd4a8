import { maskLogits } from '../../kernels/graph/functions.js';
import { sameDim } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';

/** These apply to the scores in the order given. Tensors are broadcast to [batch, heads, queries, keys]. */
export interface AttentionOptions {
  /** Multiplies the scores. There is no default: give `width ** -0.5`, unless the queries are scaled already. */
  readonly scale?: number;
  /** Is added to the scores. A large negative value hides a key. */
  readonly bias?: Tensor;
  /** Hides the keys where it is 0. */
  readonly mask?: Tensor;
}

/**
 * Dot-product attention: softmax(scale * queries keysᵀ + bias) values. All three are [batch, heads, time, width]. Keys and
 * values may have fewer heads than the queries, as in grouped-query attention.
 */
export function attention(
  queries: Tensor,
  keys: Tensor,
  values: Tensor,
  { scale, bias, mask }: AttentionOptions = {},
): Tensor {
  let scores = groupedQueryMatmul(queries, keys, { transposeB: true });
  if (scale !== undefined) scores = scores.mul(scale);
  if (bias) scores = scores.add(bias);
  if (mask) scores = maskLogits(scores, mask);
  return groupedQueryMatmul(scores.softmax(), values);
}

/** Query heads that share a key-value head are stacked along time, so that keys and values are never repeated. */
export function groupedQueryMatmul(perHead: Tensor, shared: Tensor, { transposeB = false } = {}): Tensor {
  if (perHead.rank !== 4 || sameDim(perHead.shape[1], shared.shape[1])) return perHead.matmul(shared, { transposeB });
  const [batch, heads, time, inner] = perHead.shape;
  return perHead
    .reshape([batch, shared.shape[1], -1, inner])
    .matmul(shared, { transposeB })
    .reshape([batch, heads, time, -1]);
}
