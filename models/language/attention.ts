import type { Dim } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { attention, groupedQueryMatmul } from '../nn/attention.js';

/**
 * Decides what each token sees. Queries are [batch, heads, time, width] and already scaled; keys and values are
 * [batch, keyValueHeads, time, width]. The result has the queries' shape.
 */
export type AttentionFn = (layer: number, queries: Tensor, keys: Tensor, values: Tensor) => Tensor;

/** Finite, so that no NaN can arise. */
const MASK_BIAS = -1e30;

const maskToBias = (visible: Tensor) => visible.cast('float32').neg().add(1).mul(MASK_BIAS);

/**
 * The attention bias [batch, 1, time, time] of rows that are prefix trees, written parents first. A token sees its
 * ancestors: token j is seen by the tokens from j up to, but not including, `ends[j]`. A plain text is a chain, and
 * answers to one prompt are branches that share it.
 */
function treeBias(ends: Tensor): Tensor {
  const [batch, time] = ends.shape;
  const queryIndex = ends.trace.iota(time).reshape([time, 1]);
  const keyIndex = ends.trace.iota(time);
  return maskToBias(ends.reshape([batch, 1, 1, time]).greater(queryIndex).mul(queryIndex.add(1).greater(keyIndex)));
}

export function treeAttention(ends: Tensor): AttentionFn {
  const bias = treeBias(ends);
  return (_layer, queries, keys, values) => attention(queries, keys, values, { bias });
}

export const cacheNames = (layer: number) => [`cache.${layer}.keys`, `cache.${layer}.values`] as const;

/**
 * Attention with a key-value cache. Each of `time` new tokens sees the new ones before it, and the cache slots that
 * `filled` [batch, slots] marks. The new keys and values are written from slot `start` on.
 */
export function cachedAttention(time: Dim, filled: Tensor, start: Tensor): AttentionFn {
  const { trace } = start;
  const chain = trace.length(time).cast('int32').broadcastTo([1, time]);
  const biases = [maskToBias(filled).reshape([filled.shape[0], 1, 1, -1]), treeBias(chain)];
  return (layer, queries, keys, values) => {
    const [keyCache, valueCache] = cacheNames(layer);
    trace.splice(keyCache, start, keys);
    trace.splice(valueCache, start, values);
    // One softmax over old and new together, done in two halves because joining them would copy the cache.
    const lastAxis = { axis: -1, keepDims: true };
    const scores = [trace.variable(keyCache), keys].map((each, i) =>
      groupedQueryMatmul(queries, each, { transposeB: true }).add(biases[i]),
    );
    const largest = scores[0].max(lastAxis).maximum(scores[1].max(lastAxis));
    const [cachedWeights, newWeights] = scores.map((each) => each.sub(largest).exp());
    return groupedQueryMatmul(cachedWeights, trace.variable(valueCache))
      .add(groupedQueryMatmul(newWeights, values))
      .div(cachedWeights.sum(lastAxis).add(newWeights.sum(lastAxis)));
  };
}
