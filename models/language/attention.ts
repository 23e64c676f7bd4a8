import { type AttentionWindow, maskedAttention } from '../../kernels/graph/attention.js';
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
