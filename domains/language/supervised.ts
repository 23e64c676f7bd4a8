import type { TextExamples } from '../../datasets/text-records.js';
import type { Compute } from '../../kernels/engine.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { FitOptions } from '../../models/training/learner.js';
import { warmStartSettings } from '../../models/training/settings.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { fitPreferences, scorePreferences } from './reward-model-training.js';
import { isRewardModel } from './tokenization.js';
import { fitTexts, scoreTexts } from './training.js';

// A model that writes learns from answers, and a reward model from pairs of a chosen and a rejected answer.

export const fitLanguageModel: typeof fitTexts = (compute, model, ...rest) =>
  (isRewardModel(model) ? fitPreferences : fitTexts)(compute, model, ...rest);

export const scoreLanguageModel: typeof scoreTexts = (compute, model, ...rest) =>
  (isRewardModel(model) ? scorePreferences : scoreTexts)(compute, model, ...rest);

/** Takes a fixed number of supervised Adam steps, whatever the job's `train` settings are. */
export async function fitWarmStart(
  {
    compute,
    model,
    data,
    ...fitOptions
  }: { compute: Compute; model: LanguageModel; data: TextExamples } & Pick<FitOptions, 'weights' | 'random'>,
  warmStart: Parameters<typeof warmStartSettings>[0],
): Promise<Tensors> {
  const settings = warmStartSettings(warmStart);
  return (await fitLanguageModel(compute, model, data, { ...fitOptions, settings })).weights;
}
