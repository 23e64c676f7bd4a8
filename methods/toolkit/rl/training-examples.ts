import type { Scores } from '../../../models/language/scoring.js';
import type { LanguageModelLoss, TrainingExample } from '../../../models/language/trainer.js';
import { sumOverTokens } from '../../../models/training/policy-gradient.js';
import { mapValues } from '../../../shared/objects.js';
import type { Experience, RlHooks } from './hooks.js';

/** Converts an experience for `Trainer`. The column `counted` masks forced tokens, and exists only with a search. */
export function toTrainingExample(
  { searchedPerGroup }: RlHooks,
  experience: Experience,
  updateColumns: { update: number; lossScale: number },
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

/** What the trainer computes: the loss, the counters' increments, and each response's metrics if `onExperience` is set. */
export const createPolicyLoss =
  ({ loss, onExperience }: RlHooks): LanguageModelLoss =>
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
      loss: terms.mul(columns.lossScale).sum().neg(),
    };
  };
