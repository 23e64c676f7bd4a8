import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ExactReplySum, MAX_TERM } from '../../federation/aggregation/exact-sum.js';
import { totalsToValues } from '../../federation/aggregation/reply-totals.js';
import { number, tensors } from '../../federation/fields.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';

function fold(fields, replies, how = 'mean') {
  const sum = new ExactReplySum(fields);
  for (const reply of replies) sum.add(reply);
  return totalsToValues(fields, sum.totals, how);
}

test('a sum is the exact sum of its rounded terms, in any order', () => {
  const value = fc
    .tuple(fc.double({ min: -1, max: 1, noNaN: true }), fc.integer({ min: -8, max: 9 }))
    .map(([x, power]) => x * 10 ** power);
  const reply = fc.record({ values: fc.record({ x: value }), weight: fc.integer({ min: 1, max: 100_000 }) });
  const exact = (replies, seed) => {
    const steps = replies.reduce(
      (sum, { values, weight }) => sum + BigInt(Math.floor(values.x * weight * 2 ** 24 + 0.5)),
      0n,
    );
    expect(fold({ x: number() }, new SeededRandom(seed).shuffled(replies), 'sum').x).toBe(Number(steps) / 2 ** 24);
  };
  fc.assert(fc.property(fc.array(reply, { minLength: 1, maxLength: 40 }), fc.nat(), exact), { seed: 1, numRuns: 300 });
});

test('a mean is weighted, keeps counters whole, and averages a tensor over those who hold it', () => {
  const fields = { t: tensors({ all: float32([0]), some: float32([0]), count: int32([0]) }, { partial: true }) };
  const replies = [
    { weight: 1, values: { t: { all: float32([8]), count: int32([1]) } } },
    { weight: 3, values: { t: { all: float32([4]), count: int32([2]), some: float32([7]) } } },
  ];
  expect(fold(fields, replies).t).toEqual({ all: float32([5]), some: float32([7]), count: int32([2]) });
});

test('a reply with one value too large leaves no trace', () => {
  const sum = new ExactReplySum({ a: number(), b: number() });
  sum.add({ weight: 1, values: { a: 1, b: 1 } });
  expect(() => sum.add({ weight: 2, values: { a: 5, b: MAX_TERM } })).toThrow('"b" is too large to add');
  expect(sum.totals.map(({ at, weight }) => [at(0), weight])).toEqual([
    [1, 1],
    [1, 1],
  ]);
});

test('a tensor adds up as its values would one by one, at any length and on either side of the carry', () => {
  const values = fc.array(fc.float({ min: -1, max: 1, noNaN: true }), { minLength: 1, maxLength: 11 });
  const same = (small, power, weights) => {
    const w = float32(small.map((x) => x * 2 ** power));
    const meanOf = (field, value) =>
      fold(
        { x: field },
        weights.map((weight) => ({ weight, values: { x: value } })),
      ).x;
    expect(meanOf(tensors({ w }), { w }).w.data).toEqual(w.data.map((x) => meanOf(number(), x)));
  };
  const weights = fc.array(fc.integer({ min: 1, max: 1000 }), { minLength: 1, maxLength: 5 });
  fc.assert(fc.property(values, fc.integer({ min: -4, max: 30 }), weights, same), { seed: 1, numRuns: 300 });
});
