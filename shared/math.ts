export const range = (length: number): number[] => Array.from({ length }, (_, i) => i);

export const total = (values: readonly number[]): number => values.reduce((sum, value) => sum + value, 0);

export const mean = (values: readonly number[]): number => total(values) / values.length;

/** With an even number of values, this is the upper of the middle two. */
export const median = (values: ArrayLike<number>): number => Float64Array.from(values).sort()[values.length >> 1];

/**
 * The indices of the `count` highest scores, highest first. Ties go to the lower index. `-Infinity` is never ranked.
 */
export function topKIndices(scores: ArrayLike<number>, count: number): number[] {
  const best: number[] = [];
  for (let i = 0; i < scores.length; i++) {
    if (!(scores[i] > (best.length === count ? scores[best[count - 1]] : -Infinity))) continue;
    let position = Math.min(best.length, count - 1);
    for (; position > 0 && scores[best[position - 1]] < scores[i]; position--) best[position] = best[position - 1];
    best[position] = i;
  }
  return best;
}

export const argmax = (scores: ArrayLike<number>) => topKIndices(scores, 1)[0];
