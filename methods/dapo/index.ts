import * as z from 'zod';
import { defineMethod } from '../contract.js';
import { allEqual } from '../rl/advantages.js';
import { averagedLoop } from '../rl/averaged.js';
import { improvable, improvableOptions } from '../rl/improvements.js';
import { tokenLoss } from '../rl/losses.js';
import { clipSchema, withPreset } from '../rl/options.js';

/** DAPO, arXiv 2503.14476, without its length penalty. */
export default defineMethod({
  name: 'dapo',
  version: 1,
  summary: 'GRPO, with a higher upper clip, a mean over tokens, and new prompts for groups that teach nothing.',
  options: improvableOptions.extend({
    clip: clipSchema.default([0.2, 0.28]),
    refills: z.int().min(0).max(100).default(3),
  }),
  ...improvable,
  create(setup) {
    const options = withPreset(setup.options);
    const { clip, kl, refills } = options;
    return averagedLoop(
      { ...setup, options },
      { keeps: ({ rewards }) => !allEqual(rewards), refills, loss: tokenLoss('token', clip, kl) },
    );
  },
});
