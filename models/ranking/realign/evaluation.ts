import { ndcgAt, RankingMetricAccumulator } from '../../../datasets/ranking/metrics.js';
import { mean, topKIndices } from '../../../shared/math.js';
import { isValidList, LIST_LENGTH } from './list-sampling-and-reward.js';
import { type CandidatePool, EXACT_GRADE, type ProductCandidate } from './product-index.js';

/** The metrics of the list that `scores` give, and of three baselines on the same pool. */
function computePoolMetrics(
  { requirements, candidates, gains }: Pick<CandidatePool, 'requirements' | 'candidates' | 'gains'>,
  scores: readonly number[],
) {
  const fullRanking = topKIndices(scores, scores.length);
  const list = fullRanking.slice(0, LIST_LENGTH);
  const judged = fullRanking.filter((i) => candidates[i].grade !== undefined);
  const rankBy = (key: 'bm25Score' | 'cosine') =>
    topKIndices(
      candidates.map((candidate) => candidate[key]),
      LIST_LENGTH,
    );
  const byBm25 = rankBy('bm25Score');
  const byCosine = rankBy('cosine');
  /** The model's own order, with the products that violate a hard requirement moved to the end. */
  const byRule = fullRanking.toSorted((a, b) => candidates[a].violation - candidates[b].violation);
  const meanOverTop5 = (order: readonly number[], getValue: (candidate: ProductCandidate) => number | boolean) =>
    mean(order.slice(0, 5).map((i) => Number(getValue(candidates[i]))));
  const violationRate = (order: readonly number[]) =>
    requirements.length ? meanOverTop5(order, ({ violation }) => violation) : Number.NaN;
  return {
    ndcg10: ndcgAt(10, list, gains),
    violation5: violationRate(list),
    judgedNdcg10: ndcgAt(10, judged, gains),
    exact5: meanOverTop5(list, ({ grade = 0 }) => grade >= EXACT_GRADE),
    unjudged5: meanOverTop5(list, ({ grade }) => grade === undefined),
    invalid: Number(!isValidList(list, candidates.length)),
    bm25Ndcg10: ndcgAt(10, byBm25, gains),
    bm25Violation5: violationRate(byBm25),
    cosineNdcg10: ndcgAt(10, byCosine, gains),
    cosineViolation5: violationRate(byCosine),
    ruleNdcg10: ndcgAt(10, byRule, gains),
    ruleViolation5: violationRate(byRule),
  };
}

export const METRIC_NAMES = [
  ...Object.keys(computePoolMetrics({ requirements: [], candidates: [], gains: new Map() }, [])),
  'exactViolating',
  'otherViolating',
];

/** `scores` has the model's scores for each pool's candidates. */
export function evaluatePools(pools: readonly CandidatePool[], scores: readonly (readonly number[])[]) {
  const accumulator = new RankingMetricAccumulator();
  for (const [i, pool] of pools.entries()) {
    accumulator.add(computePoolMetrics(pool, scores[i]));
    if (pool.requirements.length === 0) continue;
    // The verifier gives both the reward and `violation5`, so it is itself checked against the relevance judgements:
    // exact matches should seldom violate anything.
    for (const { grade, violation } of pool.candidates) {
      if (grade !== undefined)
        accumulator.add({ [grade >= EXACT_GRADE ? 'exactViolating' : 'otherViolating']: violation });
    }
  }
  return accumulator;
}
