import { defineMethod } from '../../federation/contract.js';
import { rlAveraging } from '../toolkit/rl/averaging.js';
import { extensible, extensibleOptions } from '../toolkit/rl/extensions.js';
import { SEQUENCE_CLIP_PRESETS, sequenceLoss } from '../toolkit/rl/losses.js';
import { applyPreset, clipSchema } from '../toolkit/rl/options.js';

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
