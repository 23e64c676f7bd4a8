import { type Gains, ndcgAt } from '../../../datasets/ranking/metrics.js';
import { topKIndices, total } from '../../../shared/math.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import type { RealignOptions } from './options.js';
import type { ConstraintState } from './verifier.js';

/** The length of a ranked list, unless its pool is smaller. */
export const LIST_LENGTH = 10;

/** Samples a list from the Plackett-Luce distribution, by sorting the scores plus Gumbel noise. */
export const sampleList = (scores: readonly number[], random: SeededRandom, length = LIST_LENGTH) =>
  topKIndices(
    scores.map((score) => score + random.gumbel()),
    length,
  );

/** The log-probability of each position of a list: a softmax over the products that have not been chosen yet. */
export function plackettLuceLogProbs(scores: readonly number[], list: readonly number[]): number[] {
  return list.map((chosen, position) => {
    const remaining = scores.filter((_, i) => !list.slice(0, position).includes(i));
    const maxScore = Math.max(...remaining);
    return scores[chosen] - maxScore - Math.log(total(remaining.map((score) => Math.exp(score - maxScore))));
  });
}

/** Whether a list has the full length, with no repeat and no product from outside the pool. */
export const isValidList = (list: readonly number[], poolSize: number, length = LIST_LENGTH) =>
  list.length === Math.min(length, poolSize) &&
  new Set(list).size === list.length &&
  list.every((i) => i >= 0 && i < poolSize);

/**
 * A list's reward, with each of its terms: nDCG, plus satisfaction and evidence, minus violations. The last three are
 * means over the list with nDCG's discounts. An invalid list earns -1.
 */
export function listUtility(
  list: readonly number[],
  { candidates, gains }: { candidates: readonly ConstraintState[]; gains: Gains },
  weights: RealignOptions['utility'],
  length = LIST_LENGTH,
) {
  if (!isValidList(list, candidates.length, length))
    return { utility: -1, relevance: 0, satisfaction: 0, evidence: 0, violation: 0 };
  const discounts = list.map((_, position) => 1 / Math.log2(position + 2));
  const [satisfaction, evidence, violation] = (['satisfaction', 'evidence', 'violation'] as const).map(
    (term) => total(list.map((i, position) => discounts[position] * candidates[i][term])) / total(discounts),
  );
  const relevance = ndcgAt(length, list, gains) || 0;
  const utility =
    relevance + weights.satisfaction * satisfaction + weights.evidence * evidence - weights.violation * violation;
  return { utility, relevance, satisfaction, evidence, violation };
}
