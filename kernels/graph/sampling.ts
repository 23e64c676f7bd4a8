import type { Tensor } from './tensor.js';

/** In place of a uniform variate: take the likeliest class, and of equals the first. */
export const GREEDY = -1;

/** What each draw gives, in order. A class is exact as a float32 up to 2^24. */
export const DRAW_FIELDS = ['class', 'logProb', 'entropy'] as const;

/**
 * Draws from the softmax of `logits` [rows, classes], for a back end that fuses `sample`. Draw i is from row `rows[i]`, and
 * is the first class at which the distribution function reaches `uniforms[i]`. The result is [draws, `DRAW_FIELDS`].
 */
export const sampleRows = (logits: Tensor, rows: Tensor, uniforms: Tensor): Tensor =>
  logits.trace.node({ kind: 'fused', name: 'sample' }, [logits, rows, uniforms], {
    dtype: 'float32',
    shape: [rows.shape[0], DRAW_FIELDS.length],
  });
