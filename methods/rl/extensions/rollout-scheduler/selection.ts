import { range, type SeededRandom } from '../../../index.js';

/** The sorted positions of the `count` best scores. A fraction `explore` of them is drawn at random from the rest. */
export function pickTopWithExploration(
  scores: ArrayLike<number>,
  count: number,
  explore: number,
  random: SeededRandom,
): number[] {
  const ranked = random.shuffled(range(scores.length)).sort((a, b) => scores[b] - scores[a]);
  const greedyCount = count - Math.round(explore * count);
  const explored = random.sample(ranked.slice(greedyCount), count - greedyCount);
  return [...ranked.slice(0, greedyCount), ...explored].sort((a, b) => a - b);
}

/** The positions of the best fraction `keep` of each group. `scores` has the groups one after another. */
export function pickWithinGroups(
  scores: readonly number[],
  groupSizes: readonly number[],
  keep: number,
  random: SeededRandom,
): number[] {
  const positions: number[] = [];
  let start = 0;
  for (const size of groupSizes) {
    const best = pickTopWithExploration(scores.slice(start, start + size), Math.ceil(keep * size), 0, random);
    for (const i of best) positions.push(start + i);
    start += size;
  }
  return positions;
}
