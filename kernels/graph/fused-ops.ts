/**
 * Operations that a back end may compute in one kernel. Each has a function that traces it if `trace.fuses` says so, and
 * otherwise composes it from primitives. The reference back end fuses nothing, so it checks the kernels independently.
 */
export type FusedOp = { kind: 'fused' } & (AttentionOp | RowOp | InferenceOp);

export type FusedOpOf<Name extends FusedOp['name']> = Extract<FusedOp, { name: Name }>;

/** What a back end declares that it fuses. It then also computes the ops that the gradient needs. */
export type FusedOpName = Exclude<FusedOp['name'], `${string}Gradient`>;

/**
 * Queries, keys and values are [batch, time, heads, width], and query head h reads key-value head floor(h / group size).
 * The queries are already scaled.
 */
type AttentionOp =
  /** (queries, keys, values, visibility) to the queries' shape. */
  | ({ name: 'attention' } & VisibilityRule)
  /** (queries, keys, values, visibility, result, result's gradient) to the gradient of one of the first three. */
  | ({ name: 'attentionGradient'; of: AttentionOperand } & VisibilityRule)
  /** (queries, keys, values, cached keys, cached values, entries, lengths). See `attendToIndexedCache`. It has no gradient. */
  | { name: 'cachedAttention'; window?: number };

/** These work along the last axis. */
type RowOp =
  /** (x) to x / sqrt(mean(x²) + epsilon), after subtracting the mean if `centered` is set. */
  | { name: 'normalize'; centered: boolean; epsilon: number }
  /** (x, result's gradient) */
  | { name: 'normalizeGradient'; centered: boolean; epsilon: number }
  /** (logits) to one value for each row. */
  | { name: 'logSumExp' }
  /** (logits, labels) to one loss for each row. */
  | { name: 'crossEntropy' }
  /** (logits, rows, uniforms). See `sampleRows`. It has no gradient. */
  | { name: 'sample' };

/** These have no gradient, and round differently from their primitives. They are fused only in `trace.withInferenceOps`. */
export type InferenceOp =
  /** (x, weight) to x / sqrt(mean(x²) + epsilon) * weight, along the last axis. */
  | { name: 'rmsNorm'; epsilon: number }
  /** (x) */
  | { name: 'silu' }
  /** (x, cosines, sines). See `rotationBy`. */
  | { name: 'rotate' }
  /**
   * (queries, keys, values, cached keys, cached values, cached keys' bias, new keys' bias), in the layout of
   * `attendToDenseCache`. A bias is [batch, 1, time, keys], and is added to the scores.
   */
  | { name: 'denseCachedAttention' };

export const INFERENCE_OPS: readonly FusedOpName[] = ['rmsNorm', 'silu', 'rotate', 'denseCachedAttention'];

export const attentionOperands = ['queries', 'keys', 'values'] as const;
export type AttentionOperand = (typeof attentionOperands)[number];

/**
 * How to read `visibility`, which is int32 [batch, keys, 1], or [batch, keys, 2] with a window. It has each key's `end`, and
 * then its `position`. Query i sees key j if i < end[j], and if the rules below allow it. A query that sees no key takes
 * the mean of all values. That cannot happen if `causal` is set, since every token must then see itself.
 */
export interface VisibilityRule {
  /** Requires j <= i. */
  readonly causal: boolean;
  /** Requires position[i] - position[j] < window. Only causal attention has one. */
  readonly window?: number;
}
