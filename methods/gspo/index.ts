import { defineMethod } from '../contract.js';
import { rlAveraging } from '../rl/averaged.js';
import { extensible, extensibleOptions } from '../rl/improvements.js';
import { SEQUENCE_CLIP_PRESETS, sequenceLoss } from '../rl/losses.js';
import { applyPreset, clipSchema } from '../rl/options.js';

/** Group Sequence Policy Optimization, arXiv 2507.18071. */
export default defineMethod({
  name: 'gspo',
  version: 1,
  summary: 'GRPO, with one clipped ratio for each whole response.',
  options: extensibleOptions.extend({ clip: clipSchema.optional() }),
  ...extensible,
  create(setup) {
    const options = applyPreset(setup.options, SEQUENCE_CLIP_PRESETS);
    return rlAveraging({ ...setup, options }, { loss: sequenceLoss(options.clip, options.kl) });
  },
});
