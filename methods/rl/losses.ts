import { clamp } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import type { Scores } from '../../models/language/scoring.js';
import type { Loss } from './parts.js';

/** How far a ratio may fall below 1, and rise above it. */
export type Clip = readonly [number, number];

/** Far outside any band, and far from overflow, which would turn a zero gradient into NaN. */
const MAX_LOG_RATIO = 30;

export const ratioOf = (logRatio: Tensor) => clamp(logRatio, -MAX_LOG_RATIO, MAX_LOG_RATIO).exp();

export const overTokens = (x: Tensor) => x.sum({ axis: 1 });

/** PPO's objective, min(r A, clip(r) A), and 1 wherever the clip takes the gradient away. */
export function surrogate(ratio: Tensor, advantage: Tensor, [low, high]: Clip) {
  const free = ratio.mul(advantage);
  const held = clamp(ratio, 1 - low, 1 + high).mul(advantage);
  return { value: free.minimum(held), clipped: free.greater(held) };
}

/** `terms`, less `weight` times the estimate e^d - d - 1 of the divergence from the reference model, over `divisor`. */
function lessDivergence(
  terms: Tensor,
  { logProbs }: Pick<Scores, 'logProbs'>,
  { reference }: Traced,
  weight: number,
  divisor: Tensor | number,
) {
  if (weight === 0) return terms;
  const gap = reference.sub(logProbs);
  return terms.sub(overTokens(ratioOf(gap).sub(gap).sub(1)).div(divisor).mul(weight));
}

/** A ratio for each token. GRPO averages within each response first, and DAPO over all tokens at once. */
export const tokenLoss = (per: Loss['per'], clip: Clip, kl: number) => ({
  per,
  terms(scores: Pick<Scores, 'logProbs' | 'mask'>, columns: Traced) {
    const { logProbs, mask } = scores;
    const { value, clipped } = surrogate(ratioOf(logProbs.sub(columns.old)), columns.advantage.reshape([-1, 1]), clip);
    const divisor = per === 'rollout' ? overTokens(mask) : 1;
    return {
      terms: lessDivergence(overTokens(value.mul(mask)).div(divisor), scores, columns, kl, divisor),
      clipped: overTokens(clipped.mul(mask)),
      ratios: overTokens(mask),
    };
  },
});

/** GSPO: one ratio for each response, the geometric mean of its tokens'. */
export const sequenceLoss = (clip: Clip, kl: number): Loss => ({
  per: 'rollout',
  terms(scores, columns) {
    const length = overTokens(scores.mask);
    const ratio = ratioOf(overTokens(scores.logProbs.sub(columns.old)).div(length));
    const { value, clipped } = surrogate(ratio, columns.advantage, clip);
    return { terms: lessDivergence(value, scores, columns, kl, length), clipped, ratios: length.greater(0) };
  },
});

export const sequenceClips: Record<'tiny' | 'paper', { clip: Clip }> = {
  // The paper's band suits long responses and a learning rate of 1e-6.
  tiny: { clip: [0.03, 0.04] },
  paper: { clip: [0.0003, 0.0004] },
};
