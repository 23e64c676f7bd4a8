import { mean, total } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import { defineMethod } from '../contract.js';
import { averagedLoop } from '../rl/averaged.js';
import { improvable, improvableOptions } from '../rl/improvements.js';
import { overTokens } from '../rl/losses.js';
import { withPreset } from '../rl/options.js';
import type { Experience, Group, Loss } from '../rl/parts.js';

/** Each reward, less its divergence, against the mean of the others. */
export function leaveOneOut({ rollouts, rewards }: Group, kl = 0): Experience[] {
  const net = rollouts.map(
    ({ logProbs, reference = logProbs }, i) => rewards[i] - kl * (total(logProbs) - total(reference)),
  );
  return rollouts.map((rollout, i) => ({ ...rollout, advantage: net[i] - mean(net.toSpliced(i, 1)) }));
}

export const reinforce: Loss = {
  per: 'rollout',
  terms: ({ logProbs }, { advantage }) => ({ terms: overTokens(logProbs).mul(advantage) }),
};

/** REINFORCE Leave-One-Out, arXiv 2402.14740. */
export default defineMethod({
  name: 'rloo',
  version: 1,
  summary: 'REINFORCE, with the other responses to a prompt as the baseline.',
  options: improvableOptions,
  ...improvable,
  create(setup) {
    const options = withPreset(setup.options);
    if (options.scheduler?.mode === 'buffer')
      throw new SettingError(
        ['method', 'scheduler'],
        'RLOO has no ratio to correct an old rollout by. Use mode: group.',
      );
    // The loss has no ratio, so it holds only for the weights that sampled: one update takes the whole batch.
    return averagedLoop(
      { ...setup, options },
      { advantages: (group) => leaveOneOut(group, options.kl), select: (_, all) => [all], loss: reinforce },
    );
  },
});
