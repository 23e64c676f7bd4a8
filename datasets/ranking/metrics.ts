import { mean, total } from '../../shared/math.js';

// Ranking metrics, as trec_eval defines them. A ranking is a list of item indices, best first.

/** The gain of each judged item, whether it was ranked or not. An item is relevant if its gain is above 0. */
export type Gains = ReadonlyMap<number, number>;

const rankedGains = (ranking: readonly number[], gains: Gains) =>
  ranking.map((item) => Math.max(0, gains.get(item) ?? 0));
const positiveGains = (gains: Gains) => [...gains.values()].filter((gain) => gain > 0);
const relevantRanks = (ranking: readonly number[], gains: Gains) =>
  rankedGains(ranking, gains).flatMap((gain, i) => (gain ? i + 1 : []));

export function ndcgAt(k: number, ranking: readonly number[], gains: Gains): number {
  const dcg = (values: number[]) => total(values.slice(0, k).map((gain, i) => gain / Math.log2(i + 2)));
  return dcg(rankedGains(ranking, gains)) / dcg(positiveGains(gains).sort((a, b) => b - a));
}

export const recallAt = (k: number, ranking: readonly number[], gains: Gains) =>
  relevantRanks(ranking.slice(0, k), gains).length / positiveGains(gains).length;

export const hitAt = (k: number, ranking: readonly number[], gains: Gains) => Math.sign(recallAt(k, ranking, gains));

/** 1 / the rank of the first relevant item, or 0 if none is ranked. */
export const reciprocalRank = (ranking: readonly number[], gains: Gains) =>
  1 / (relevantRanks(ranking, gains)[0] ?? Infinity);

export const averagePrecision = (ranking: readonly number[], gains: Gains) =>
  total(relevantRanks(ranking, gains).map((rank, i) => (i + 1) / rank)) / positiveGains(gains).length;

/** How far an item with `score` pushes down one with `answerScore`. A tie counts as half. */
function countAhead(score: number, answerScore: number): number {
  if (score > answerScore) return 1;
  return score === answerScore ? 0.5 : 0;
}

/** The rank of `answer`, from 1, among all items except `others`. Items that tie share the mean of their ranks. */
export function filteredRank(scores: ArrayLike<number>, answer: number, others: Iterable<number> = []): number {
  const answerScore = scores[answer];
  let ahead = 0;
  for (let i = 0; i < scores.length; i++) ahead += countAhead(scores[i], answerScore);
  for (const other of others) if (other !== answer) ahead -= countAhead(scores[other], answerScore);
  // The answer ties with itself, which has already added a half.
  return ahead + 0.5;
}

/** ROC AUC: the probability that a relevant item outscores an irrelevant one, with ties as half. NaN without both. */
export const areaUnderCurve = (scores: ArrayLike<number>, relevant: readonly number[]) =>
  1 - mean(relevant.map((item) => filteredRank(scores, item, relevant) - 1)) / (scores.length - relevant.length);

export function jaccard(a: readonly number[], b: readonly number[]): number {
  const common = a.filter((item) => b.includes(item)).length;
  return common / (a.length + b.length - common);
}

/** NaN if either side is constant. */
export function spearmanCorrelation(xs: readonly number[], ys: readonly number[]): number {
  const toCentredRanks = (values: readonly number[]) =>
    values.map((_, i) => filteredRank(values, i) - (values.length + 1) / 2);
  const a = toCentredRanks(xs);
  const b = toCentredRanks(ys);
  const dot = (left: number[], right: number[]) => total(left.map((value, i) => value * right[i]));
  return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
}

/** Keeps each metric as a sum, a sum of squares and a count, so that the server can pool the clients' results. */
export class RankingMetricAccumulator {
  readonly byName = new Map<string, { sum: number; squares: number; count: number }>();

  /** Adds one observation of each metric. A value that is NaN or infinite is skipped. */
  add(metrics: Readonly<Record<string, number>>, weight = 1): void {
    for (const [name, value] of Object.entries(metrics)) {
      const { sum, squares, count } = this.byName.get(name) ?? { sum: 0, squares: 0, count: 0 };
      if (Number.isFinite(value))
        this.byName.set(name, {
          sum: sum + weight * value,
          squares: squares + weight * value ** 2,
          count: count + weight,
        });
    }
  }
}
