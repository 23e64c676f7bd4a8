import { describe, expect, test } from 'vitest';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';

/** The first `count` steps of a textbook Fisher-Yates shuffle. */
function fisherYates(size: number, count: number, random: SeededRandom): number[] {
  const items = range(size);
  for (let i = 0; i < count; i++) {
    const j = i + random.below(size - i);
    [items[i], items[j]] = [items[j], items[i]];
  }
  return items.slice(0, count);
}

describe('sampling without replacement', () => {
  // A sample of less than a sixteenth takes another path, which does not copy the items.
  test.each([
    { size: 50, count: 50 },
    { size: 50, count: 20 },
    { size: 2000, count: 120 },
  ])('$count of $size are distinct, and are those of a Fisher-Yates shuffle', ({ size, count }) => {
    for (const seed of range(10)) {
      const sample = new SeededRandom(seed).sample(range(size), count);
      expect(new Set(sample).size).toBe(count);
      expect(sample).toEqual(fisherYates(size, count, new SeededRandom(seed)));
    }
  });

  test('asking for more than there are gives each item once, and leaves the items as they were', () => {
    const items = ['a', 'b', 'c'];
    expect(new SeededRandom(0).sample(items, 5).sort()).toEqual(['a', 'b', 'c']);
    expect(items).toEqual(['a', 'b', 'c']);
  });

  test('the six orders of three items are equally likely', () => {
    const random = new SeededRandom(0);
    const draws = range(6000).map(() => random.shuffled(['a', 'b', 'c']).join(''));
    for (const order of ['abc', 'acb', 'bac', 'bca', 'cab', 'cba']) {
      const count = draws.filter((draw) => draw === order).length;
      // A count has a standard deviation of 29.
      expect(Math.abs(count - 1000), order).toBeLessThan(120);
    }
  });
});
