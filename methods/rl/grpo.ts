import { defineMethod } from '../../federation/contract.js';
import { rlAveraging } from '../toolkit/rl/averaging.js';
import { extensible, extensibleOptions } from '../toolkit/rl/extensions.js';
import { tokenLoss } from '../toolkit/rl/losses.js';
import { applyPreset, clipSchema } from '../toolkit/rl/options.js';

/** Group Relative Policy Optimization, arXiv 2402.03300. */
export default defineMethod({
  name: 'grpo',
  version: 1,
  summary: 'Reinforcement learning: responses to one prompt are compared, with a clipped ratio for each token.',
  options: extensibleOptions.extend({ clip: clipSchema.default([0.2, 0.2]) }),
  ...extensible,
  create(setup) {
    const options = applyPreset(setup.options);
    return rlAveraging({ ...setup, options }, { loss: tokenLoss('rollout', options.clip, options.kl) });
  },
});
