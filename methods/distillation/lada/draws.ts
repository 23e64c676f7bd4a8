import { range, type SeededRandom, total } from '../../index.js';

/**
 * Shares out up to `draws` draws in proportion to positive `weights`, with at most `maxRepeats` for any one. Returns the
 * expected number of draws of each.
 */
export function allocateDraws(weights: readonly number[], draws: number, maxRepeats: number): number[] {
  if (maxRepeats * weights.length <= draws) return weights.map(() => maxRepeats);
  const expected = weights.map(() => 0);
  let drawsLeft = draws;
  let weightLeft = total(weights);
  // Heaviest first, so that what one cannot take goes to the rest.
  for (const i of range(weights.length).sort((a, b) => weights[b] - weights[a])) {
    expected[i] = Math.min(maxRepeats, (drawsLeft * weights[i]) / weightLeft);
    drawsLeft -= expected[i];
    weightLeft -= weights[i];
  }
  return expected;
}

/** Systematic sampling: each item is drawn its expected number of times, rounded up or down at random. */
export function drawSystematically<T>(items: readonly T[], expected: readonly number[], random: SeededRandom): T[] {
  const drawn: T[] = [];
  let position = random.uniform();
  for (const [i, item] of items.entries()) {
    position += expected[i];
    while (drawn.length < Math.floor(position)) drawn.push(item);
  }
  return drawn;
}
