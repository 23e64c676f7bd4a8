import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { addRelease, PrivacyAccountant } from '../../federation/privacy/accountant.js';
import { computeEpsilon } from '../../federation/privacy/renyi-dp.js';
import { resolveJob } from '../../jobs/resolve.js';

const { rows } = JSON.parse(readFileSync(new URL('../fixtures/accountant.json', import.meta.url), 'utf8'));

test("epsilon is that of Google's dp-accounting at the same orders, over a grid", () => {
  expect(rows).toHaveLength(72);
  for (const [q, noiseMultiplier, count, delta, same, byDefault] of rows) {
    const ours = computeEpsilon([{ q, noiseMultiplier, count }], delta);
    expect(ours / same, String([q, noiseMultiplier, count, delta])).toBeCloseTo(1, 8);
    // Its default orders include fractions, and go past 256.
    if (byDefault > 0.2 && byDefault < 10) expect(Math.abs(ours / byDefault - 1)).toBeLessThan(0.2);
  }
});

test.each([
  [1, 1, 1, 4.7527],
  [0.1, 1, 100, 7.9729],
  [0.01, 1.1, 1000, 1.7253],
])('q = %d, noise %d and %d rounds give %d', (q, noiseMultiplier, count, epsilon) => {
  expect(computeEpsilon([{ q, noiseMultiplier, count }], 1e-5)).toBeCloseTo(epsilon, 4);
});

async function budgetOf(dp, sumsPerRound = 1) {
  const { job } = await resolveJob({ rounds: 100, clients: { count: 1000, perRound: 100 }, privacy: { dp } });
  return new PrivacyAccountant(job, job.privacy.dp, sumsPerRound);
}

test('a target epsilon gives the least noise that meets it', async () => {
  const budget = await budgetOf({ epsilon: 7.9729 });
  expect(budget.initialSpent().noiseMultiplier).toBeCloseTo(1, 4);
  expect(budget.allows(budget.initialSpent(), 100)).toBe(true);
  expect(budget.allows(budget.initialSpent(), 101)).toBe(false);
});

test('a budget that cannot be met is refused', async () => {
  for (const [dp, why] of [
    [{ epsilon: 0.001 }, 'no noise reaches it'],
    [{ epsilon: 1, noiseMultiplier: 0.5 }, 'not even one round'],
  ]) {
    const budget = await budgetOf(dp);
    expect(() => budget.initialSpent()).toThrow(why);
  }
});

test('two sums from one cohort cost as one with the noise shared, which is more than two rounds cost', async () => {
  const budget = await budgetOf({ noiseMultiplier: 2 }, 2);
  const once = addRelease(budget.initialSpent(), 0);
  const [together, apart] = [addRelease(once, 1), addRelease(once, 0)].map((account) => budget.epsilonAfter(account));
  expect(together).toBeCloseTo(computeEpsilon([{ q: 0.1, noiseMultiplier: Math.SQRT2, count: 1 }], 1e-5), 10);
  expect(together).toBeGreaterThan(apart);
  expect(budget.epsilonAfter(budget.initialSpent(), 1)).toBe(together);
});
