import { defineMethod } from '../../federation/contract.js';
import { mean, total } from '../../shared/math.js';
import { SettingError } from '../../shared/settings.js';
import { rlAveraging } from '../toolkit/rl/averaging.js';
import { extensible, extensibleOptions } from '../toolkit/rl/extensions.js';
import type { Experience, PolicyLoss, RewardedGroup } from '../toolkit/rl/hooks.js';
import { sumOverTokens } from '../toolkit/rl/losses.js';
import { applyPreset } from '../toolkit/rl/options.js';

/** Each reward, less its divergence, against the mean of the others. */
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
  terms: ({ logProbs }, { advantage }) => ({ terms: sumOverTokens(logProbs).mul(advantage) }),
};

/** REINFORCE Leave-One-Out, arXiv 2402.14740. */
export default defineMethod({
  name: 'rloo',
  version: 1,
  summary: 'REINFORCE, with the other responses to a prompt as the baseline.',
  options: extensibleOptions,
  ...extensible,
  create(setup) {
    const options = applyPreset(setup.options);
    if (options.scheduler?.mode === 'buffer')
      throw new SettingError(
        ['method', 'scheduler'],
        'RLOO has no ratio to correct an old rollout by. Use mode: group.',
      );
    // The loss has no ratio, so it holds only for the weights that sampled: one update takes the whole batch.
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
