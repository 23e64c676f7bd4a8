import type { Score } from '../../datasets/metrics.js';
import type { TextExamples, TextRecord } from '../../datasets/text-records.js';
import type { Compute } from '../../kernels/engine.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Sequence } from '../../models/language/packing.js';
import { scoreWithRewardModel, toRewardSequence } from '../../models/language/reward-model.js';
import type { Objective } from '../../models/language/trainer.js';
import { inputError } from '../../shared/errors.js';
import { mean, range } from '../../shared/math.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { withRecordContext } from './tokenization.js';
import { makeFitter } from './training.js';

// Reward models, which learn from pairs of a chosen and a rejected answer.

/** A response to a record's prompt, in a reward model's tokens. */
export const tokenizeForReward = (model: LanguageModel, record: TextRecord, response: string): Sequence =>
  withRecordContext(record, model, () =>
    toRewardSequence(model, model.tokenizer.prompt(record.prompt ?? ''), model.tokenizer.encode(response)),
  );

/** The chosen answer, and then the rejected one. */
export const preferenceAnswers = ({ answer = '', rejected = '' }: TextRecord) => [answer, rejected];

const tokenizePairs = (model: LanguageModel, records: readonly TextRecord[]) =>
  records.flatMap((record) => preferenceAnswers(record).map((answer) => tokenizeForReward(model, record, answer)));

export function checkPreferences(model: LanguageModel, { records }: TextExamples): void {
  for (const { where, rejected } of records)
    if (rejected === undefined) throw inputError(`${where}: a reward model needs "chosen" and "rejected" answers.`);
  tokenizePairs(model, records);
}

/** By how much each pair's first sequence is ahead. */
async function computeMargins(loaded: LoadedModel, pairs: readonly Sequence[]): Promise<number[]> {
  const scored = await scoreWithRewardModel(loaded, pairs);
  return range(pairs.length / 2).map((i) => scored[2 * i].reward - scored[2 * i + 1].reward);
}

/** Bradley and Terry's: -log sigmoid. */
const bradleyTerryLoss = (margin: number) => Math.max(-margin, 0) + Math.log1p(Math.exp(-Math.abs(margin)));

/** A pair's two answers may fall in different passes, so each is given the loss's slope at its own score. */
const surrogateLoss: Objective = ({ logits, byToken }, { slope }) => ({
  loss: byToken(logits.reshape([-1]))
    .mul(slope)
    .sum(),
});

export const fitPreferences = makeFitter({
  objective: surrogateLoss,
  async trainBatch(records, trainer, loaded) {
    const pairs = tokenizePairs(loaded.model, records);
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
  const margins = await computeMargins(await LoadedModel.load(compute, model, weights), tokenizePairs(model, records));
  return {
    accuracy: mean(margins.map((margin) => (1 + Math.sign(margin)) / 2)),
    loss: mean(margins.map(bradleyTerryLoss)),
  };
}
