import { defineMethod } from '../contract.js';
import { averagedLoop } from '../rl/averaged.js';
import { improvable, improvableOptions } from '../rl/improvements.js';
import { sequenceClips, sequenceLoss } from '../rl/losses.js';
import { clipSchema, withPreset } from '../rl/options.js';

/** Group Sequence Policy Optimization, arXiv 2507.18071. */
export default defineMethod({
  name: 'gspo',
  version: 1,
  summary: 'GRPO, with one clipped ratio for each whole response.',
  options: improvableOptions.extend({ clip: clipSchema.optional() }),
  ...improvable,
  create(setup) {
    const options = withPreset(setup.options, sequenceClips);
    return averagedLoop({ ...setup, options }, { loss: sequenceLoss(options.clip, options.kl) });
  },
});
