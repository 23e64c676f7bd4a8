import {
  type ClipRange,
  clippedSurrogate,
  importanceRatio,
  subtractKlPenalty,
  sumOverTokens,
} from '../../../models/training/policy-gradient.js';
import type { PolicyLoss } from './hooks.js';

/** GSPO's clipped loss: one ratio for each response, the geometric mean of its tokens'. */
export const sequenceLoss = (clip: ClipRange, kl: number): PolicyLoss => ({
  per: 'rollout',
  terms(scores, columns) {
    const length = sumOverTokens(scores.mask);
    const ratio = importanceRatio(sumOverTokens(scores.logProbs.sub(columns.old)).div(length));
    const { value, clipped } = clippedSurrogate(ratio, columns.advantage, clip);
    return { terms: subtractKlPenalty(value, scores, columns, kl, length), clipped, ratios: length.greater(0) };
  },
});

/** Clip ranges for `sequenceLoss`, to pass to `applyPreset`. */
export const SEQUENCE_CLIP_PRESETS: Record<'tiny' | 'paper', { clip: ClipRange }> = {
  // The paper's range suits long responses and a learning rate of 1e-6.
  tiny: { clip: [0.03, 0.04] },
  paper: { clip: [0.0003, 0.0004] },
};
