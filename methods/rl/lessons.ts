import type { Scores } from '../../models/language/scoring.js';
import type { Lesson, Objective } from '../../models/language/trainer.js';
import { mapValues } from '../../shared/records.js';
import { overTokens } from './losses.js';
import type { Experience, Parts } from './parts.js';

/** An experience as the trainer takes it. Only a search forces tokens, so only then is there a column for those that count. */
export function lessonOf(
  { searched }: Parts,
  experience: Experience,
  place: { update: number; share: number },
): Lesson {
  const { prompt, answer, advantage, logProbs, reference = logProbs, forced, columns } = experience;
  const counted = (values: readonly number[]) => (forced === undefined ? values : values.with(forced, 0));
  const own = { advantage, old: counted(logProbs), reference: counted(reference) };
  return {
    prompt,
    answer,
    columns: { ...columns, ...own, ...place, ...(searched && { counted: counted(answer.map(() => 1)) }) },
  };
}

function entropyOf({ logits, byToken, mask }: Scores) {
  const logProbs = logits.logSoftmax();
  return overTokens(byToken(logProbs.exp().mul(logProbs).sum({ axis: -1 }).neg())).div(overTokens(mask));
}

/** The loss of an update and its totals, with figures for each response if a part watches them. */
export const objectiveOf =
  ({ loss, watch }: Parts): Objective =>
  (all, columns, companions) => {
    const { counted } = columns;
    // A response of one forced token must not divide by a length of 0.
    const scores = counted
      ? { ...all, logProbs: all.logProbs.mul(counted), mask: all.mask.mul(counted.maximum(1e-9)) }
      : all;
    const { terms, ...amounts } = loss.terms(scores, columns, companions);
    return {
      ...mapValues(amounts, (each) => each.sum()),
      ...(watch && { eachEntropy: entropyOf(all) }),
      ...(watch && amounts.ratios && { eachClipped: amounts.clipped.div(amounts.ratios.maximum(1)) }),
      loss: terms.mul(columns.share).sum().neg(),
    };
  };
