import { clamp } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import { mean, total } from '../../shared/math.js';

// The parts of PPO and GRPO that language models and rankers share. A sequence is a response, a semantic ID or a list.

/** How far a ratio may fall below 1, and rise above it. */
export type ClipRange = readonly [number, number];

/** Far outside any clip range, and far from overflow, which would turn a zero gradient into NaN. */
const MAX_LOG_RATIO = 30;

/** exp(logRatio), clamped so that it cannot overflow. */
export const importanceRatio = (logRatio: Tensor) => clamp(logRatio, -MAX_LOG_RATIO, MAX_LOG_RATIO).exp();

/** [sequences, tokens] to [sequences]. */
export const sumOverTokens = (x: Tensor) => x.sum({ axis: 1 });

/** PPO's objective, min(r A, clip(r) A). `clipped` is 1 wherever the clip removes the gradient. */
export function clippedSurrogate(ratio: Tensor, advantage: Tensor, [low, high]: ClipRange) {
  const unclippedTerm = ratio.mul(advantage);
  const clippedTerm = clamp(ratio, 1 - low, 1 + high).mul(advantage);
  return { value: unclippedTerm.minimum(clippedTerm), clipped: unclippedTerm.greater(clippedTerm) };
}

/** Subtracts `weight / divisor` times the KL estimate e^d - d - 1, where d is the log-ratio of reference to policy. */
export function subtractKlPenalty(
  terms: Tensor,
  { logProbs }: Traced<'logProbs'>,
  { reference }: Traced,
  weight: number,
  divisor: Tensor | number,
) {
  if (weight === 0) return terms;
  const logRatio = reference.sub(logProbs);
  return terms.sub(sumOverTokens(importanceRatio(logRatio).sub(logRatio).sub(1)).div(divisor).mul(weight));
}

/** The clipped loss with a ratio for each token. GRPO averages within each response first, and DAPO over all tokens at once. */
export const tokenLoss = (per: 'rollout' | 'token', clip: ClipRange, kl: number) => ({
  per,
  terms(scores: Traced<'logProbs' | 'mask'>, columns: Traced) {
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

/** Whether a group's rewards are all the same, and so give no learning signal. */
export const allEqual = (rewards: readonly number[]) => rewards.every((reward) => reward === rewards[0]);

/** The standard deviation, with Bessel's correction. */
export function sampleStd(rewards: readonly number[]): number {
  const average = mean(rewards);
  return Math.sqrt(total(rewards.map((reward) => (reward - average) ** 2)) / (rewards.length - 1));
}

/** Group-relative advantages, in population standard deviations. They are all 0 if the rewards are equal. */
export function standardizeWithinGroup(rewards: readonly number[]): number[] {
  if (allEqual(rewards)) return rewards.map(() => 0);
  const average = mean(rewards);
  const deviation = sampleStd(rewards) * Math.sqrt(1 - 1 / rewards.length);
  return rewards.map((reward) => (reward - average) / (deviation + 1e-6));
}
