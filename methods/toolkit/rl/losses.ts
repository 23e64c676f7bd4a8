import { clamp } from '../../../kernels/graph/functions.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import type { Traced } from '../../../kernels/graph/trace.js';
import type { Scores } from '../../../models/language/scoring.js';
import type { PolicyLoss } from './hooks.js';

/** How far a ratio may fall below 1, and rise above it. */
export type ClipRange = readonly [number, number];

/** Far outside any band, and far from overflow, which would turn a zero gradient into NaN. */
const MAX_LOG_RATIO = 30;

export const importanceRatio = (logRatio: Tensor) => clamp(logRatio, -MAX_LOG_RATIO, MAX_LOG_RATIO).exp();

export const sumOverTokens = (x: Tensor) => x.sum({ axis: 1 });

/** PPO's objective, min(r A, clip(r) A), and 1 wherever the clip takes the gradient away. */
export function clippedSurrogate(ratio: Tensor, advantage: Tensor, [low, high]: ClipRange) {
  const unclippedTerm = ratio.mul(advantage);
  const clippedTerm = clamp(ratio, 1 - low, 1 + high).mul(advantage);
  return { value: unclippedTerm.minimum(clippedTerm), clipped: unclippedTerm.greater(clippedTerm) };
}

/** `terms`, less `weight` times the estimate e^d - d - 1 of the divergence from the reference model, over `divisor`. */
function subtractKlPenalty(
  terms: Tensor,
  { logProbs }: Pick<Scores, 'logProbs'>,
  { reference }: Traced,
  weight: number,
  divisor: Tensor | number,
) {
  if (weight === 0) return terms;
  const logRatio = reference.sub(logProbs);
  return terms.sub(sumOverTokens(importanceRatio(logRatio).sub(logRatio).sub(1)).div(divisor).mul(weight));
}

/** A ratio for each token. GRPO averages within each response first, and DAPO over all tokens at once. */
export const tokenLoss = (per: PolicyLoss['per'], clip: ClipRange, kl: number) => ({
  per,
  terms(scores: Pick<Scores, 'logProbs' | 'mask'>, columns: Traced) {
    const { logProbs, mask } = scores;
    const { value, clipped } = clippedSurrogate(
      importanceRatio(logProbs.sub(columns.old)),
      columns.advantage.reshape([-1, 1]),
      clip,
    );
    const divisor = per === 'rollout' ? sumOverTokens(mask) : 1;
    return {
      terms: subtractKlPenalty(sumOverTokens(value.mul(mask)).div(divisor), scores, columns, kl, divisor),
      clipped: sumOverTokens(clipped.mul(mask)),
      ratios: sumOverTokens(mask),
    };
  },
});

/** GSPO: one ratio for each response, the geometric mean of its tokens'. */
export const sequenceLoss = (clip: ClipRange, kl: number): PolicyLoss => ({
  per: 'rollout',
  terms(scores, columns) {
    const length = sumOverTokens(scores.mask);
    const ratio = importanceRatio(sumOverTokens(scores.logProbs.sub(columns.old)).div(length));
    const { value, clipped } = clippedSurrogate(ratio, columns.advantage, clip);
    return { terms: subtractKlPenalty(value, scores, columns, kl, length), clipped, ratios: length.greater(0) };
  },
});

export const SEQUENCE_CLIP_PRESETS: Record<'tiny' | 'paper', { clip: ClipRange }> = {
  // The paper's band suits long responses and a learning rate of 1e-6.
  tiny: { clip: [0.03, 0.04] },
  paper: { clip: [0.0003, 0.0004] },
};
