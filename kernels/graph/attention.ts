import { concat } from './concat.js';
import { maskLogits } from './functions.js';
import { setFusedGradient } from './fused-gradients.js';
import { attentionOperands, type VisibilityRule } from './fused-ops.js';
import { type Dim, sameDim, sameShape } from './shape.js';
import type { Tensor, Trace } from './tensor.js';

/** Sliding-window attention: a token sees itself and the tokens at the `size - 1` positions before its own. */
export interface AttentionWindow {
  readonly size: number;
  /** int32 [batch, time] */
  readonly positions: Tensor;
}

/** Which keys each query sees. */
export interface Visibility {
  /** int32 [batch, keys]. Key j is seen only by the queries before `ends[j]`. */
  readonly ends: Tensor;
  /** Whether key j is also hidden from the queries before j. Each token must then see itself. */
  readonly causal: boolean;
  /** Only for causal attention. */
  readonly window?: AttentionWindow;
}

/** Finite, so that no NaN can arise. */
const MASK_BIAS = -1e30;

/** The widest head that a fused kernel must handle. */
const MAX_FUSED_WIDTH = 256;

/** Not `(1 - visible) * MASK_BIAS`: a shader compiler may multiply that out, and the sum then rounds every score away. */
export const maskToBias = (visible: Tensor): Tensor => visible.trace.constant(0).where(visible, MASK_BIAS);

/** 1 where a key at `keyPositions` [batch, keys] is in a query's window. [batch, 1, time, keys] */
export function isInWindow({ size, positions }: AttentionWindow, keyPositions: Tensor): Tensor {
  const queryPositions = positions.reshape([positions.shape[0], 1, -1, 1]);
  return keyPositions.reshape([keyPositions.shape[0], 1, 1, -1]).greater(queryPositions.sub(size));
}

/** 1 where a query sees a key. [batch, 1, time, keys] */
export function visibilityMask({ ends, causal, window }: Visibility, time: Dim): Tensor {
  const [batch, keys] = ends.shape;
  const queryIndex = ends.trace.iota(time).reshape([time, 1]);
  const isBeforeEnd = ends.reshape([batch, 1, 1, keys]).greater(queryIndex);
  if (!causal) return isBeforeEnd;
  const isAncestor = isBeforeEnd.mul(queryIndex.add(1).greater(ends.trace.iota(keys)));
  return window ? isAncestor.mul(isInWindow(window, window.positions)) : isAncestor;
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

/** Between [batch, heads, time, width] and [batch, time, heads, width], which is the layout of the fused ops. */
export const swapHeadsAndTime = (x: Tensor): Tensor => x.transpose([0, 2, 1, 3]);

/** Whether the back end fuses attention, and these operands are of the shapes that the fused op takes. */
export function canFuseAttention(queries: Tensor, keys: Tensor, values: Tensor): boolean {
  const [batch, heads, , width] = queries.shape;
  const keyValueHeads = keys.shape[1];
  return (
    queries.trace.fuses('attention') &&
    [queries, keys, values].every(({ rank, dtype }) => rank === 4 && dtype === 'float32') &&
    sameShape(keys.shape, [batch, keyValueHeads, keys.shape[2], width]) &&
    sameShape(values.shape, keys.shape) &&
    typeof width === 'number' &&
    width <= MAX_FUSED_WIDTH &&
    typeof heads === 'number' &&
    typeof keyValueHeads === 'number' &&
    heads % keyValueHeads === 0
  );
}

/**
 * softmax(queries keysᵀ) values, over the keys that each query sees. All three are [batch, heads, time, width], and keys and
 * values may have fewer heads. A back end that fuses it stores no matrix of scores.
 */
export function maskedAttention(queries: Tensor, keys: Tensor, values: Tensor, visibility: Visibility): Tensor {
  if (!canFuseAttention(queries, keys, values)) return composeAttention(queries, keys, values, visibility);
  const { ends, causal, window } = visibility;
  const columns = (window ? [ends, window.positions] : [ends]).map((each) => each.reshape([...ends.shape, 1]));
  const operands = [...[queries, keys, values].map(swapHeadsAndTime), concat(columns, 2)];
  return swapHeadsAndTime(traceFusedAttention(queries.trace, operands, { causal, window: window?.size }));
}

function composeAttention(queries: Tensor, keys: Tensor, values: Tensor, visibility: Visibility): Tensor {
  const scores = groupedQueryMatmul(queries, keys, { transposeB: true });
  const mask = visibilityMask(visibility, queries.shape[2]);
  // Adding a bias is faster on the CPU, but would pass a gradient to the scores of a query that sees no key.
  const masked = visibility.causal ? scores.add(maskToBias(mask)) : maskLogits(scores, mask);
  return groupedQueryMatmul(masked.softmax(), values);
}

function traceFusedAttention(trace: Trace, operands: readonly Tensor[], rule: VisibilityRule): Tensor {
  const compose = ([queries, keys, values, visibility]: readonly Tensor[]) => {
    const column = (index: number) => visibility.slice(2, index, index + 1).reshape(visibility.shape.slice(0, 2));
    const window = rule.window === undefined ? undefined : { size: rule.window, positions: column(1) };
    const [q, k, v] = [queries, keys, values].map(swapHeadsAndTime);
    return swapHeadsAndTime(composeAttention(q, k, v, { ends: column(0), causal: rule.causal, window }));
  };
  const result = trace.node({ kind: 'fused', name: 'attention', ...rule }, operands, operands[0]);
  setFusedGradient(
    result,
    compose,
    (position) => ({ kind: 'fused', name: 'attentionGradient', of: attentionOperands[position], ...rule }),
    [result],
  );
  return result;
}
