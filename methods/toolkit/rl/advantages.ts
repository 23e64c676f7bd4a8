import { mean, total } from '../../../shared/math.js';
import type { Experience, RewardedGroup } from './hooks.js';

export const allEqual = (rewards: readonly number[]) => rewards.every((reward) => reward === rewards[0]);

export function sampleStd(rewards: readonly number[]): number {
  const average = mean(rewards);
  return Math.sqrt(total(rewards.map((reward) => (reward - average) ** 2)) / (rewards.length - 1));
}

/** A search succeeds more often than the policy does, so only the other responses show how good that is. */
export const sampledRewards = ({ rollouts, rewards }: RewardedGroup) => rewards.filter((_, i) => !rollouts[i].searched);

/** Gives a reward's advantage: how far it lies from `baseline`, in sample deviations of `rewards`. 0 if those are all equal. */
export function makeStandardizer(rewards: readonly number[], baseline = mean(rewards)): (reward: number) => number {
  if (allEqual(rewards)) return () => 0;
  const deviation = sampleStd(rewards);
  return (reward) => (reward - baseline) / (deviation + 1e-6);
}

/** The same for each of a group's rewards, in deviations of the group itself. */
export function standardizeWithinGroup(rewards: readonly number[]): number[] {
  if (allEqual(rewards)) return rewards.map(() => 0);
  const average = mean(rewards);
  const deviation = sampleStd(rewards) * Math.sqrt(1 - 1 / rewards.length);
  return rewards.map((reward) => (reward - average) / (deviation + 1e-6));
}

export function groupRelativeAdvantages({ rollouts, rewards }: RewardedGroup): Experience[] {
  const standardize = makeStandardizer(rewards);
  return rollouts.map((rollout, i) => ({ ...rollout, advantage: standardize(rewards[i]) }));
}
