// Causal attention of new tokens that follow cached ones. The operands are [batch, heads, time, width], and the cache is only read.
import {
  type AttentionWindow,
  canFuseAttention,
  groupedQueryMatmul,
  isInWindow,
  maskToBias,
  swapHeadsAndTime,
  visibilityMask,
} from './attention.js';
import type { Tensor } from './tensor.js';

/** A key-value cache in which each row has slots of its own. */
export interface DenseCache {
  /** [batch, keyValueHeads, slots, width] */
  readonly keys: Tensor;
  readonly values: Tensor;
  /** int32 [batch, slots]: the position of each slot's token plus 1, or 0 if it has none. */
  readonly filled: Tensor;
}

/** A key-value cache whose entries any row may refer to, so that rows share their common prefix. */
export interface IndexedCache {
  /** [entries, keyValueHeads * width] */
  readonly keys: Tensor;
  readonly values: Tensor;
  /** int32 [batch, slots]: the entry of each row's token at each position. Past a row's length any entry serves. */
  readonly entries: Tensor;
  /** int32 [batch]: how many tokens each row has in the cache. */
  readonly lengths: Tensor;
}

export function attendToDenseCache(
  queries: Tensor,
  keys: Tensor,
  values: Tensor,
  cache: DenseCache,
  window?: AttentionWindow,
): Tensor {
  const { trace } = queries;
  const [batch, , time] = queries.shape;
  const isFilled = cache.filled.reshape([batch, 1, 1, -1]);
  const chain = {
    ends: trace.length(time).cast('int32').broadcastTo([1, time]),
    causal: true,
    // A row's new tokens are consecutive. Their indices stand in for their positions, so that padding sees itself.
    window: window && { size: window.size, positions: trace.iota(time).reshape([1, time]) },
  };
  const masks = [
    window ? isFilled.mul(isInWindow(window, cache.filled.sub(1))) : isFilled,
    visibilityMask(chain, time),
  ];
  if (trace.fuses('denseCachedAttention')) {
    const biases = masks.map((mask) => maskToBias(mask).broadcastTo([batch, 1, time, mask.shape[3]]));
    const args = [queries, keys, values, cache.keys, cache.values, ...biases];
    return trace.node({ kind: 'fused', name: 'denseCachedAttention' }, args, queries);
  }
  // One softmax over old and new together, done in two halves because joining them would copy the cache.
  const lastAxis = { axis: -1, keepDims: true };
  const scores = [cache.keys, keys].map((each, i) =>
    groupedQueryMatmul(queries, each, { transposeB: true }).add(maskToBias(masks[i])),
  );
  const largest = scores[0].max(lastAxis).maximum(scores[1].max(lastAxis));
  const [cachedWeights, newWeights] = scores.map((each) => each.sub(largest).exp());
  return groupedQueryMatmul(cachedWeights, cache.values)
    .add(groupedQueryMatmul(newWeights, values))
    .div(cachedWeights.sum(lastAxis).add(newWeights.sum(lastAxis)));
}

/** A back end that does not fuse this copies each row's entries, and is better served by a dense cache. */
export function attendToIndexedCache(
  queries: Tensor,
  keys: Tensor,
  values: Tensor,
  cache: IndexedCache,
  windowSize?: number,
): Tensor {
  const { trace } = queries;
  if (trace.fuses('cachedAttention') && canFuseAttention(queries, keys, values)) {
    const operands = [queries, keys, values].map(swapHeadsAndTime);
    const args = [...operands, cache.keys, cache.values, cache.entries, cache.lengths];
    return swapHeadsAndTime(
      trace.node({ kind: 'fused', name: 'cachedAttention', window: windowSize }, args, operands[0]),
    );
  }
  const [batch, keyValueHeads, time, width] = keys.shape;
  const slots = cache.entries.shape[1];
  const gather = (table: Tensor) =>
    swapHeadsAndTime(table.gather(cache.entries).reshape([batch, slots, keyValueHeads, width]));
  const lengths = cache.lengths.reshape([batch, 1]);
  const filled = trace
    .iota(slots)
    .add(1)
    .where(lengths.greater(trace.iota(slots)), 0);
  const window = windowSize === undefined ? undefined : { size: windowSize, positions: lengths.add(trace.iota(time)) };
  return attendToDenseCache(
    queries,
    keys,
    values,
    { keys: gather(cache.keys), values: gather(cache.values), filled },
    window,
  );
}
