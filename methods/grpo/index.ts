import { defineMethod } from '../contract.js';
import { averagedLoop } from '../rl/averaged.js';
import { improvable, improvableOptions } from '../rl/improvements.js';
import { tokenLoss } from '../rl/losses.js';
import { clipSchema, withPreset } from '../rl/options.js';

/** Group Relative Policy Optimization, arXiv 2402.03300. */
export default defineMethod({
  name: 'grpo',
  version: 1,
  summary: 'Reinforcement learning: responses to one prompt are compared, with a clipped ratio for each token.',
  options: improvableOptions.extend({ clip: clipSchema.default([0.2, 0.2]) }),
  ...improvable,
  create(setup) {
    const options = withPreset(setup.options);
    return averagedLoop({ ...setup, options }, { loss: tokenLoss('rollout', options.clip, options.kl) });
  },
});
