import {
  applyPreset,
  clipSchema,
  defineMethod,
  presetTrainingDefaults,
  rlAveraging,
  rlExtensionPoint,
  rlOptions,
  tokenLoss,
} from '../index.js';

/** Group Relative Policy Optimization, arXiv 2402.03300. */
export default defineMethod({
  name: 'grpo',
  version: 1,
  summary: 'Reinforcement learning: responses to one prompt are compared, with a clipped ratio for each token.',
  options: rlOptions.extend({ clip: clipSchema.default([0.2, 0.2]) }),
  trains: 'language',
  mixesModels: true,
  extensionPoint: rlExtensionPoint,
  training: presetTrainingDefaults,
  create(setup) {
    const options = applyPreset(setup.options);
    return rlAveraging({ ...setup, options }, { loss: tokenLoss('rollout', options.clip, options.kl) });
  },
});
