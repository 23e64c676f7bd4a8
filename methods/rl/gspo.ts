import {
  applyPreset,
  clipSchema,
  defineMethod,
  presetTrainingDefaults,
  rlAveraging,
  rlExtensionPoint,
  rlOptions,
  SEQUENCE_CLIP_PRESETS,
  sequenceLoss,
} from '../index.js';

/** Group Sequence Policy Optimization, arXiv 2507.18071. */
export default defineMethod({
  name: 'gspo',
  version: 1,
  summary: 'GRPO, with one clipped ratio for each whole response.',
  options: rlOptions.extend({ clip: clipSchema.optional() }),
  trains: 'language',
  mixesModels: true,
  extensionPoint: rlExtensionPoint,
  training: presetTrainingDefaults,
  create(setup) {
    const options = applyPreset(setup.options, SEQUENCE_CLIP_PRESETS);
    return rlAveraging({ ...setup, options }, { loss: sequenceLoss(options.clip, options.kl) });
  },
});
