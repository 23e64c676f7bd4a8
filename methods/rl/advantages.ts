import { mean, total } from '../../shared/records.js';
import type { Experience, Group } from './parts.js';

export const allEqual = (rewards: readonly number[]) => rewards.every((reward) => reward === rewards[0]);

/** Gives a reward's advantage: how far it lies from `baseline`, in sample deviations of `rewards`. 0 if those are all equal. */
export function standardiser(rewards: readonly number[], baseline = mean(rewards)): (reward: number) => number {
  if (allEqual(rewards)) return () => 0;
  const centre = mean(rewards);
  const deviation = Math.sqrt(total(rewards.map((reward) => (reward - centre) ** 2)) / (rewards.length - 1));
  return (reward) => (reward - baseline) / (deviation + 1e-6);
}

export function groupRelative({ rollouts, rewards }: Group): Experience[] {
  const advantageOf = standardiser(rewards);
  return rollouts.map((rollout, i) => ({ ...rollout, advantage: advantageOf(rewards[i]) }));
}
