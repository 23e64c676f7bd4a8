import * as z from 'zod';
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

/** DAPO, arXiv 2503.14476, without its length penalty. */
export default defineMethod({
  name: 'dapo',
  version: 1,
  summary: 'GRPO, with a higher upper clip, a mean over tokens, and new prompts for groups that teach nothing.',
  options: rlOptions.extend({
    clip: clipSchema.default([0.2, 0.28]),
    /** How many times in a round new prompts may replace the groups whose rewards are all equal. */
    refills: z.int().min(0).max(100).default(3),
  }),
  trains: 'language',
  mixesModels: true,
  extensionPoint: rlExtensionPoint,
  training: presetTrainingDefaults,
  create(setup) {
    const options = applyPreset(setup.options);
    const { clip, kl, refills: maxResamples } = options;
    return rlAveraging(
      { ...setup, options },
      {
        filterGroup: ({ rewards }) => rewards.some((reward) => reward !== rewards[0]),
        maxResamples,
        loss: tokenLoss('token', clip, kl),
      },
    );
  },
});
