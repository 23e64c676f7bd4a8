import {
  type AttentionWindow,
  groupedQueryMatmul,
  isInWindow,
  maskedAttention,
  maskToBias,
  visibilityMask,
} from '../../kernels/graph/attention.js';
import type { Dim } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';

/**
 * Decides what each token sees. Queries are [batch, heads, time, width] and already scaled; keys and values are
 * [batch, keyValueHeads, time, width]. The result has the queries' shape.
 */
export type AttentionFn = (
  layer: number,
  queries: Tensor,
  keys: Tensor,
  values: Tensor,
  window?: AttentionWindow,
) => Tensor;

/**
 * Attention in rows that are prefix trees, written parents first. A token sees its ancestors: token j is seen by the tokens
 * from j up to, but not including, `ends[j]`. A plain text is a chain, and answers to one prompt are branches that share it.
 */
export const treeAttention =
  (ends: Tensor): AttentionFn =>
  (_layer, queries, keys, values, window) =>
    maskedAttention(queries, keys, values, { ends, causal: true, window });

export const cacheNames = (layer: number) => [`cache.${layer}.keys`, `cache.${layer}.values`] as const;

/**
 * Attention with a key-value cache. Each of `time` new tokens sees the new ones before it, and the cached ones. `filled`
 * [batch, slots] has each slot's position plus 1, or 0 if it is empty. The new keys and values are written from slot `start` on.
 */
export function cachedAttention(time: Dim, filled: Tensor, start: Tensor): AttentionFn {
  const { trace } = start;
  const ends = trace.length(time).cast('int32').broadcastTo([1, time]);
  const isFilled = filled.reshape([filled.shape[0], 1, 1, -1]);
  return (layer, queries, keys, values, window) => {
    const [keyCache, valueCache] = cacheNames(layer);
    trace.splice(keyCache, start, keys);
    trace.splice(valueCache, start, values);
    const masks = [
      window ? isFilled.mul(isInWindow(window, filled.sub(1))) : isFilled,
      // A row's new tokens are consecutive. Their indices stand in for their positions, so that padding sees itself.
      visibilityMask(
        { ends, causal: true, window: window && { size: window.size, positions: trace.iota(time).reshape([1, time]) } },
        time,
      ),
    ];
    // One softmax over old and new together, done in two halves because joining them would copy the cache.
    const lastAxis = { axis: -1, keepDims: true };
    const scores = [trace.variable(keyCache), keys].map((each, i) =>
      groupedQueryMatmul(queries, each, { transposeB: true }).add(maskToBias(masks[i])),
    );
    const largest = scores[0].max(lastAxis).maximum(scores[1].max(lastAxis));
    const [cachedWeights, newWeights] = scores.map((each) => each.sub(largest).exp());
    return groupedQueryMatmul(cachedWeights, trace.variable(valueCache))
      .add(groupedQueryMatmul(newWeights, values))
      .div(cachedWeights.sum(lastAxis).add(newWeights.sum(lastAxis)));
  };
}
