import { mean, total } from '../../shared/math.js';

// A ranking is a list of items' numbers, best first. Gains are of all the judged items, and above 0 means relevant.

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

/** Of the first relevant item. */
export const reciprocalRank = (ranking: readonly number[], gains: Gains) =>
  1 / (relevantRanks(ranking, gains)[0] ?? Infinity);

export const averagePrecision = (ranking: readonly number[], gains: Gains) =>
  total(relevantRanks(ranking, gains).map((rank, i) => (i + 1) / rank)) / positiveGains(gains).length;

/** Among all the items but `others`. Items that tie share the mean of their ranks. */
export function filteredRank(scores: ArrayLike<number>, answer: number, others: Iterable<number> = []): number {
  const answerScore = scores[answer];
  let ahead = 0;
  for (let i = 0; i < scores.length; i++) ahead += scores[i] > answerScore ? 1 : scores[i] === answerScore ? 0.5 : 0;
  for (const other of others)
    if (other !== answer) ahead -= scores[other] > answerScore ? 1 : scores[other] === answerScore ? 0.5 : 0;
  return ahead + 0.5;
}

/** The chance that one of the `relevant` items outscores one of the rest, with a tie as half. NaN unless there are both. */
export const areaUnderCurve = (scores: ArrayLike<number>, relevant: readonly number[]) =>
  1 - mean(relevant.map((item) => filteredRank(scores, item, relevant) - 1)) / (scores.length - relevant.length);

export function jaccard(a: readonly number[], b: readonly number[]): number {
  const common = a.filter((item) => b.includes(item)).length;
  return common / (a.length + b.length - common);
}

/** Spearman's. NaN if either side is constant. */
export function spearmanCorrelation(xs: readonly number[], ys: readonly number[]): number {
  const [a, b] = [xs, ys].map((values) => values.map((_, i) => filteredRank(values, i) - (values.length + 1) / 2));
  const dot = (left: number[], right: number[]) => total(left.map((value, i) => value * right[i]));
  return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
}

/** Each metric as a sum, a sum of squares and a count, so that those of clients add up exactly. */
export class MetricAccumulator {
  readonly byName = new Map<string, { sum: number; squares: number; count: number }>();

  /** A figure that is not defined does not count. */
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
