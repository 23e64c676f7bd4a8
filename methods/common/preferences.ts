import type { Score } from '../../datasets/metrics.js';
import type { TextExamples, TextRecord } from '../../datasets/texts.js';
import type { Compute } from '../../kernels/engine.js';
import { LoadedModel } from '../../models/language/loaded.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Sequence } from '../../models/language/packing.js';
import { asJudged, rewardsOf } from '../../models/language/reward.js';
import type { Objective } from '../../models/language/trainer.js';
import { inputError } from '../../shared/errors.js';
import { mean, range } from '../../shared/records.js';
import type { Tensors } from '../../shared/tensor.js';
import { explained, fitterBy } from './texts.js';

// Reward models, which learn from pairs of a chosen and a rejected answer.

/** A response to a record's prompt, in a reward model's tokens. */
export const judgedBy = (model: LanguageModel, record: TextRecord, response: string): Sequence =>
  explained(record, model, () =>
    asJudged(model, model.tokenizer.prompt(record.prompt ?? ''), model.tokenizer.encode(response)),
  );

/** The chosen answer, and then the rejected one. */
export const answersOf = ({ answer = '', rejected = '' }: TextRecord) => [answer, rejected];

const pairsOf = (model: LanguageModel, records: readonly TextRecord[]) =>
  records.flatMap((record) => answersOf(record).map((answer) => judgedBy(model, record, answer)));

export function checkPreferences(model: LanguageModel, { records }: TextExamples): void {
  for (const { where, rejected } of records)
    if (rejected === undefined) throw inputError(`${where}: a reward model needs "chosen" and "rejected" answers.`);
  pairsOf(model, records);
}

/** By how much each pair's first sequence is ahead. */
async function marginsOf(loaded: LoadedModel, pairs: readonly Sequence[]): Promise<number[]> {
  const scored = await rewardsOf(loaded, pairs);
  return range(pairs.length / 2).map((i) => scored[2 * i].reward - scored[2 * i + 1].reward);
}

/** Bradley and Terry's: -log sigmoid. */
const lossOf = (margin: number) => Math.max(-margin, 0) + Math.log1p(Math.exp(-Math.abs(margin)));

/** A pair's two answers may fall in different passes, so each is given the loss's slope at its own score. */
const alongSlopes: Objective = ({ logits, byToken }, { slope }) => ({
  loss: byToken(logits.reshape([-1]))
    .mul(slope)
    .sum(),
});

export const fitPreferences = fitterBy({
  objective: alongSlopes,
  async learn(records, trainer, loaded) {
    const pairs = pairsOf(loaded.model, records);
    const margins = await marginsOf(loaded, pairs);
    const lessons = pairs.map((sequence, i) => {
      const slope = (i % 2 ? 1 : -1) / (1 + Math.exp(margins[i >> 1])) / records.length;
      return { ...sequence, columns: { slope: sequence.answer.map(() => 0).with(-1, slope) } };
    });
    await trainer.update(lessons);
    return mean(margins.map(lossOf));
  },
});

/** The share of pairs that are ranked right, with a tie as half. */
export async function scorePreferences(
  compute: Compute,
  model: LanguageModel,
  weights: Tensors,
  { records }: TextExamples,
): Promise<Score> {
  const margins = await marginsOf(await LoadedModel.load(compute, model, weights), pairsOf(model, records));
  return { accuracy: mean(margins.map((margin) => (1 + Math.sign(margin)) / 2)), loss: mean(margins.map(lossOf)) };
}
