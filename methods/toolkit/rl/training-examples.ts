import type { Scores } from '../../../models/language/scoring.js';
import type { Objective, TrainingExample } from '../../../models/language/trainer.js';
import { mapValues } from '../../../shared/objects.js';
import type { Experience, RlHooks } from './hooks.js';
import { sumOverTokens } from './losses.js';

/** An experience as the trainer takes it. Only a search forces tokens, so only then is there a column for those that count. */
export function toTrainingExample(
  { searchedPerGroup }: RlHooks,
  experience: Experience,
  updateColumns: { update: number; share: number },
): TrainingExample {
  const { prompt, answer, advantage, logProbs, reference = logProbs, forced, columns } = experience;
  const maskForced = (values: readonly number[]) => (forced === undefined ? values : values.with(forced, 0));
  const policyColumns = { advantage, old: maskForced(logProbs), reference: maskForced(reference) };
  return {
    prompt,
    answer,
    columns: {
      ...columns,
      ...policyColumns,
      ...updateColumns,
      ...(searchedPerGroup && { counted: maskForced(answer.map(() => 1)) }),
    },
  };
}

function meanTokenEntropy({ logits, byToken, mask }: Scores) {
  const logProbs = logits.logSoftmax();
  return sumOverTokens(byToken(logProbs.exp().mul(logProbs).sum({ axis: -1 }).neg())).div(sumOverTokens(mask));
}

/** The loss of an update and its totals, with figures for each response if a part watches them. */
export const createObjective =
  ({ loss, onExperience }: RlHooks): Objective =>
  (rawScores, columns, companions) => {
    const { counted } = columns;
    // A response of one forced token must not divide by a length of 0.
    const scores = counted
      ? { ...rawScores, logProbs: rawScores.logProbs.mul(counted), mask: rawScores.mask.mul(counted.maximum(1e-9)) }
      : rawScores;
    const { terms, ...increments } = loss.terms(scores, columns, companions);
    return {
      ...mapValues(increments, (increment) => increment.sum()),
      ...(onExperience && { eachEntropy: meanTokenEntropy(rawScores) }),
      ...(onExperience && increments.ratios && { eachClipped: increments.clipped.div(increments.ratios.maximum(1)) }),
      loss: terms.mul(columns.share).sum().neg(),
    };
  };
