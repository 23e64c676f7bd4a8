import { type Gains, ndcgAt, topOf } from '../../datasets/ranking/metrics.js';
import type { SeededRandom } from '../../shared/random.js';
import { total } from '../../shared/records.js';
import type { Options } from './options.js';
import type { Standing } from './verifier.js';

/** How long a list is, unless its pool is smaller. */
export const LENGTH = 10;

/** Without replacement, each product in proportion to the exponential of its score. */
export const drawList = (scores: readonly number[], random: SeededRandom, length = LENGTH) =>
  topOf(
    scores.map((score) => score + random.gumbel()),
    length,
  );

/** The log-probability of each choice of a list, among the products that are left. */
export function logProbsOf(scores: readonly number[], list: readonly number[]): number[] {
  return list.map((chosen, place) => {
    const left = scores.filter((_, i) => !list.slice(0, place).includes(i));
    const largest = Math.max(...left);
    return scores[chosen] - largest - Math.log(total(left.map((score) => Math.exp(score - largest))));
  });
}

export const isValid = (list: readonly number[], pool: number, length = LENGTH) =>
  list.length === Math.min(length, pool) && new Set(list).size === list.length && list.every((i) => i >= 0 && i < pool);

/** What a list is worth, term by term. Its products' figures are weighted as nDCG weighs their places. */
export function utilityOf(
  list: readonly number[],
  { candidates, gains }: { candidates: readonly Standing[]; gains: Gains },
  weights: Options['utility'],
  length = LENGTH,
) {
  if (!isValid(list, candidates.length, length))
    return { utility: -1, relevance: 0, satisfaction: 0, evidence: 0, violation: 0 };
  const discounts = list.map((_, place) => 1 / Math.log2(place + 2));
  const [satisfaction, evidence, violation] = (['satisfaction', 'evidence', 'violation'] as const).map(
    (term) => total(list.map((i, place) => discounts[place] * candidates[i][term])) / total(discounts),
  );
  const relevance = ndcgAt(length, list, gains) || 0;
  const utility =
    relevance + weights.satisfaction * satisfaction + weights.evidence * evidence - weights.violation * violation;
  return { utility, relevance, satisfaction, evidence, violation };
}
