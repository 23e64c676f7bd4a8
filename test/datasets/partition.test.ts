import fc from 'fast-check';
import { expect, test } from 'vitest';
import { partitionRows, partitionSchema } from '../../datasets/partition.js';
import { range, total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';

const rowsOf = (size, classes) => ({
  labels: range(size).map((row) => String(row % classes)),
  groups: range(size).map((row) => 'ba'[row % 2]),
});
const split = (rows, how, count, seed = 1) =>
  partitionRows(rows, partitionSchema.parse(how), count, new SeededRandom(seed));

test('every row goes to exactly one client, and every client gets some', () => {
  const how = fc.constantFrom(
    { name: 'iid' },
    { name: 'shards' },
    ...[0.001, 0.5, 100].map((alpha) => ({ name: 'dirichlet', alpha })),
  );
  const deals = (chosen, count, spare, classes, seed) => {
    const parts = split(rowsOf(2 * count + spare, classes), chosen, count, seed);
    expect(parts.filter(({ length }) => length > 0)).toHaveLength(count);
    expect(parts.flat().sort((a, b) => a - b)).toEqual(range(2 * count + spare));
  };
  fc.assert(
    fc.property(how, fc.integer({ min: 1, max: 30 }), fc.nat(300), fc.integer({ min: 1, max: 10 }), fc.nat(), deals),
    { seed: 1 },
  );
});

test('a smaller alpha skews the labels more', () => {
  const rows = rowsOf(5000, 10);
  const commonestShare = (part) =>
    Math.max(...range(10).map((label) => part.filter((row) => row % 10 === label).length)) / part.length;
  const [harsh, mild, even] = [0.05, 0.5, 1000].map(
    (alpha) => total(split(rows, { name: 'dirichlet', alpha }, 10).map(commonestShare)) / 10,
  );
  expect(harsh).toBeGreaterThan(0.5);
  expect(mild).toBeGreaterThan(0.2);
  expect(mild).toBeLessThan(0.5);
  expect(even).toBeLessThan(0.12);
});

test('shards limit the labels of a client, and a column keeps its groups together', () => {
  for (const part of split(rowsOf(1000, 10), { name: 'shards' }, 10))
    expect(new Set(part.map((row) => row % 10)).size).toBeLessThanOrEqual(2);
  expect(split(rowsOf(5, 2), { name: 'column', column: 'site' }, 2)).toEqual([
    [1, 3],
    [0, 2, 4],
  ]);
});

test('more clients than rows is an error', () => {
  expect(() => split(rowsOf(3, 2), { name: 'iid' }, 4)).toThrow('3 training rows cannot be cut into 4 parts');
});
