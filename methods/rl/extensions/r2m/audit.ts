import {
  type Counters,
  computeRewards,
  type RolloutContext,
  type RolloutGroup,
  type Verifier,
} from '../../../index.js';

export const AUDIT_COUNTERS = ['verified', 'comparisons', 'agreements'];

/** Counts how often the learned rewards order two responses to a prompt as the verifier does. A tie counts as half. */
export async function auditRewards(
  context: RolloutContext,
  verifier: Verifier,
  groups: readonly RolloutGroup[],
  learnedRewards: readonly number[][],
) {
  for (const [group, verdicts] of (await computeRewards(verifier, groups, context.client)).entries())
    for (const [i, verdict] of verdicts.entries()) {
      context.increment('verified', verdict);
      for (const [j, other] of verdicts.entries()) {
        if (verdict <= other) continue;
        context.increment('comparisons', 1);
        context.increment('agreements', (1 + Math.sign(learnedRewards[group][i] - learnedRewards[group][j])) / 2);
      }
    }
}

export const auditMetrics = ({ verified, rollouts, agreements, comparisons }: Counters) => ({
  verifiedReward: verified / rollouts,
  pairAccuracy: agreements / comparisons,
});
