import type { Score } from '../../datasets/metrics.js';
import type { TextExamples } from '../../datasets/text-records.js';
import type { Compute } from '../../kernels/engine.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Sequence } from '../../models/language/packing.js';
import { scoreWithRewardModel } from '../../models/language/reward-model.js';
import type { LanguageModelLoss } from '../../models/language/trainer.js';
import { mean, range } from '../../shared/math.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { tokenizeRewardPairs } from './preference-tokenization.js';
import { createFitter } from './training.js';

/** For each pair, the reward of the chosen answer less that of the rejected one. */
async function computeMargins(loaded: LoadedModel, pairs: readonly Sequence[]): Promise<number[]> {
  const scored = await scoreWithRewardModel(loaded, pairs);
  return range(pairs.length / 2).map((i) => scored[2 * i].reward - scored[2 * i + 1].reward);
}

/** The Bradley-Terry loss, -log sigmoid(margin), in a form that cannot overflow. */
export const bradleyTerryLoss = (margin: number) => Math.max(-margin, 0) + Math.log1p(Math.exp(-Math.abs(margin)));

/** A pair's two answers may fall in different passes, so each is given the loss's slope at its own score. */
const surrogateLoss: LanguageModelLoss = ({ logits, byToken }, { slope }) => ({
  loss: byToken(logits.reshape([-1]))
    .mul(slope)
    .sum(),
});

export const fitPreferences = createFitter({
  computeLoss: surrogateLoss,
  async trainBatch(records, trainer, loaded) {
    const pairs = tokenizeRewardPairs(loaded.model, records);
    const margins = await computeMargins(loaded, pairs);
    const examples = pairs.map((sequence, i) => {
      const gradient = (i % 2 ? 1 : -1) / (1 + Math.exp(margins[i >> 1])) / records.length;
      return { ...sequence, columns: { slope: sequence.answer.map(() => 0).with(-1, gradient) } };
    });
    await trainer.update(examples);
    return mean(margins.map(bradleyTerryLoss));
  },
});

/** The share of pairs that are ranked right, with a tie as half. */
export async function scorePreferences(
  compute: Compute,
  model: LanguageModel,
  weights: Tensors,
  { records }: TextExamples,
): Promise<Score> {
  const margins = await computeMargins(
    await LoadedModel.load(compute, model, weights),
    tokenizeRewardPairs(model, records),
  );
  return {
    accuracy: mean(margins.map((margin) => (1 + Math.sign(margin)) / 2)),
    loss: mean(margins.map(bradleyTerryLoss)),
  };
}
