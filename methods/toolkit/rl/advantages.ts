import { allEqual, sampleStd } from '../../../models/training/policy-gradient.js';
import { mean } from '../../../shared/math.js';
import type { Experience, RewardedGroup } from './hooks.js';

/** The rewards of a group's ordinary samples. A search succeeds more often, so its responses would flatter the policy. */
export const sampledRewards = ({ rollouts, rewards }: RewardedGroup) => rewards.filter((_, i) => !rollouts[i].searched);

/** Makes the function (reward - baseline) / (sample deviation of `rewards`). It gives 0 if the rewards are all equal. */
export function makeStandardizer(rewards: readonly number[], baseline = mean(rewards)): (reward: number) => number {
  if (allEqual(rewards)) return () => 0;
  const deviation = sampleStd(rewards);
  return (reward) => (reward - baseline) / (deviation + 1e-6);
}

/** GRPO's advantages: each reward, standardised within its group. */
export function groupRelativeAdvantages({ rollouts, rewards }: RewardedGroup): Experience[] {
  const standardize = makeStandardizer(rewards);
  return rollouts.map((rollout, i) => ({ ...rollout, advantage: standardize(rewards[i]) }));
}
