import {
  applyPreset,
  defineMethod,
  type Experience,
  mean,
  type PolicyLoss,
  presetTrainingDefaults,
  type RewardedGroup,
  rlAveraging,
  rlExtensionPoint,
  rlOptions,
  sumOverTokens,
  total,
} from '../index.js';

/** Subtracts the KL penalty from each reward, and then the mean of the group's other rewards. */
export function leaveOneOutAdvantages({ rollouts, rewards }: RewardedGroup, kl = 0): Experience[] {
  const penalizedRewards = rollouts.map(
    ({ logProbs, reference = logProbs }, i) => rewards[i] - kl * (total(logProbs) - total(reference)),
  );
  return rollouts.map((rollout, i) => ({
    ...rollout,
    advantage: penalizedRewards[i] - mean(penalizedRewards.toSpliced(i, 1)),
  }));
}

export const reinforceLoss: PolicyLoss = {
  per: 'rollout',
  onPolicy: true,
  terms: ({ logProbs }, { advantage }) => ({ terms: sumOverTokens(logProbs).mul(advantage) }),
};

/** REINFORCE Leave-One-Out, arXiv 2402.14740. */
export default defineMethod({
  name: 'rloo',
  version: 1,
  summary: 'REINFORCE, with the other responses to a prompt as the baseline.',
  options: rlOptions,
  trains: 'language',
  mixesModels: true,
  extensionPoint: rlExtensionPoint,
  training: presetTrainingDefaults,
  create(setup) {
    const options = applyPreset(setup.options);
    // The loss has no ratio, so it holds only for the weights that sampled. One step must take the whole batch.
    return rlAveraging(
      { ...setup, options },
      {
        computeAdvantages: (group) => leaveOneOutAdvantages(group, options.kl),
        makeMinibatches: (_, experiences) => [experiences],
        loss: reinforceLoss,
      },
    );
  },
});
