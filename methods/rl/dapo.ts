import * as z from 'zod';
import { defineMethod } from '../../federation/contract.js';
import { allEqual } from '../toolkit/rl/advantages.js';
import { rlAveraging } from '../toolkit/rl/averaging.js';
import { extensible, extensibleOptions } from '../toolkit/rl/extensions.js';
import { tokenLoss } from '../toolkit/rl/losses.js';
import { applyPreset, clipSchema } from '../toolkit/rl/options.js';

/** DAPO, arXiv 2503.14476, without its length penalty. */
export default defineMethod({
  name: 'dapo',
  version: 1,
  summary: 'GRPO, with a higher upper clip, a mean over tokens, and new prompts for groups that teach nothing.',
  options: extensibleOptions.extend({
    clip: clipSchema.default([0.2, 0.28]),
    refills: z.int().min(0).max(100).default(3),
  }),
  ...extensible,
  create(setup) {
    const options = applyPreset(setup.options);
    const { clip, kl, refills: maxResamples } = options;
    return rlAveraging(
      { ...setup, options },
      { filterGroup: ({ rewards }) => !allEqual(rewards), maxResamples, loss: tokenLoss('token', clip, kl) },
    );
  },
});
