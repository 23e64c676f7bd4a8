import { canFuseAttention, groupedQueryMatmul, maskedAttention } from '../../kernels/graph/attention.js';
import { dropout, maskLogits } from '../../kernels/graph/functions.js';
import { padRank } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';

/** These apply to the scores in the order given. Tensors are broadcast to [batch, heads, queries, keys]. */
export interface AttentionOptions {
  /** Multiplies the scores. There is no default: give `width ** -0.5`, unless the queries are scaled already. */
  readonly scale?: number;
  /** Is added to the scores. A large negative value hides a key. */
  readonly bias?: Tensor;
  /** Hides the keys where it is 0. */
  readonly mask?: Tensor;
  /** Drops some of the probabilities. */
  readonly dropout?: { readonly rate: number; readonly seed: Tensor };
}

/** Whether a mask is the same for all heads and queries, as one that hides padding is. */
const isKeyMask = ({ shape }: Tensor) =>
  padRank(shape, 4)
    .slice(1, 3)
    .every((dim) => dim === 1);

/**
 * Dot-product attention: softmax(scale * queries keysᵀ + bias) values. All three are [batch, heads, time, width]. Keys and
 * values may have fewer heads than the queries, as in grouped-query attention.
 */
export function attention(
  queries: Tensor,
  keys: Tensor,
  values: Tensor,
  { scale, bias, mask, dropout: dropping }: AttentionOptions = {},
): Tensor {
  if (!bias && !dropping?.rate && (!mask || isKeyMask(mask)) && canFuseAttention(queries, keys, values)) {
    const { trace } = queries;
    const [batch, , time] = queries.shape;
    const everyQuery = trace.length(time).cast('int32');
    const ends = (mask ? everyQuery.where(mask, 0) : everyQuery).broadcastTo([batch, 1, 1, keys.shape[2]]);
    return maskedAttention(queries.mul(scale ?? 1), keys, values, { ends: ends.reshape([batch, -1]), causal: false });
  }
  let scores = groupedQueryMatmul(queries, keys, { transposeB: true });
  if (scale !== undefined) scores = scores.mul(scale);
  if (bias) scores = scores.add(bias);
  if (mask) scores = maskLogits(scores, mask);
  const probabilities = scores.softmax();
  return groupedQueryMatmul(dropping ? dropout(probabilities, dropping.rate, dropping.seed) : probabilities, values);
}
