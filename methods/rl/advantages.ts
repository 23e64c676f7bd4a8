import { mean, total } from '../../shared/records.js';
import type { Experience, Group } from './parts.js';

export const allEqual = (rewards: readonly number[]) => rewards.every((reward) => reward === rewards[0]);

export function deviationOf(rewards: readonly number[]): number {
  const centre = mean(rewards);
  return Math.sqrt(total(rewards.map((reward) => (reward - centre) ** 2)) / (rewards.length - 1));
}

/** A search succeeds more often than the policy does, so only the other responses show how good that is. */
export const ordinaryRewards = ({ rollouts, rewards }: Group) => rewards.filter((_, i) => !rollouts[i].searched);

/** Gives a reward's advantage: how far it lies from `baseline`, in sample deviations of `rewards`. 0 if those are all equal. */
export function standardiser(rewards: readonly number[], baseline = mean(rewards)): (reward: number) => number {
  if (allEqual(rewards)) return () => 0;
  const deviation = deviationOf(rewards);
  return (reward) => (reward - baseline) / (deviation + 1e-6);
}

/** The same for each of a group's rewards, in deviations of the group itself. */
export function withinGroup(rewards: readonly number[]): number[] {
  if (allEqual(rewards)) return rewards.map(() => 0);
  const centre = mean(rewards);
  const deviation = deviationOf(rewards) * Math.sqrt(1 - 1 / rewards.length);
  return rewards.map((reward) => (reward - centre) / (deviation + 1e-6));
}

export function groupRelative({ rollouts, rewards }: Group): Experience[] {
  const advantageOf = standardiser(rewards);
  return rollouts.map((rollout, i) => ({ ...rollout, advantage: advantageOf(rewards[i]) }));
}
