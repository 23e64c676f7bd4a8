import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { addRelease, PrivacyAccountant } from '../../federation/privacy/accountant.js';
import { computeEpsilon } from '../../federation/privacy/epsilon.js';
import { discretizeGaussianLoss } from '../../federation/privacy/gaussian-loss.js';
import { findEpsilon } from '../../federation/privacy/loss-distribution.js';
import { computeRenyiEpsilon } from '../../federation/privacy/renyi-dp.js';
import { resolveJob } from '../../jobs/resolve.js';

const { rows, exact } = JSON.parse(readFileSync(new URL('../fixtures/accountant.json', import.meta.url), 'utf8'));

test("epsilon is never below that of Google's dp-accounting, and at most 1.1% above it", () => {
  expect(rows).toHaveLength(80);
  for (const { releases, delta, pld } of rows) {
    const ratio = computeEpsilon(releases, delta) / pld;
    expect(ratio, JSON.stringify([releases, delta])).toBeGreaterThanOrEqual(1);
    expect(ratio, JSON.stringify([releases, delta])).toBeLessThan(1.011);
  }
});

test("the Rényi bound is dp-accounting's at the same orders", () => {
  for (const { releases, delta, renyi } of rows)
    expect(computeRenyiEpsilon(releases, delta) / renyi, JSON.stringify([releases, delta])).toBeCloseTo(1, 8);
});

test('at the ends of what a job allows, epsilon is never below the closed form', () => {
  expect(exact).toHaveLength(45);
  for (const { delta, epsilon, ...group } of exact) {
    const label = JSON.stringify([group, delta]);
    const ours = computeEpsilon([group], delta);
    expect(ours, label).toBeGreaterThanOrEqual(epsilon);
    expect(ours, label).toBeLessThan(delta > 1e-250 ? 1.05 * epsilon + 1e-3 : Infinity);
  }
});

test('rounds that are convolved, up to 2^31 of them, agree with the closed form for a sampling rate of 1', () => {
  const cases = exact.filter(({ count, delta }) => count > 1 && delta === 1e-12);
  expect(cases).toHaveLength(6);
  for (const { noiseMultiplier, count, delta, epsilon } of cases) {
    const ratio = computeEpsilon([{ q: 1 - 1e-15, noiseMultiplier, count }], delta) / epsilon;
    expect(ratio, String([noiseMultiplier, count])).toBeGreaterThanOrEqual(1);
    expect(ratio, String([noiseMultiplier, count])).toBeLessThan(1.03);
  }
});

test('the loss of adding a client gives the closed form', () => {
  // The output is N(0, 1), against an even mix of that and N(1, 1). The loss is epsilon where the output is -1.
  const epsilon = -Math.log(0.5 + 0.5 * Math.exp(-1.5));
  const normalCdf = { [-1]: 0.15865525393145707, [-2]: 0.022750131948179195 };
  const delta = normalCdf[-1] - Math.exp(epsilon) * (0.5 * normalCdf[-1] + 0.5 * normalCdf[-2]);
  const ours = findEpsilon(discretizeGaussianLoss({ q: 0.5, noiseMultiplier: 1 }, 'add', 1e-20), delta);
  expect(ours).toBeGreaterThanOrEqual(epsilon);
  expect(ours).toBeCloseTo(epsilon, 3);
});

test('epsilon is finite, and no less than that of one round, whatever a job asks for', () => {
  const inputs = fc.record({
    q: fc.constantFrom(1e-15, 1e-4, 0.5, 1),
    noiseMultiplier: fc.constantFrom(0.005, 0.05, 0.7, 1e6),
    count: fc.constantFrom(3, 10 ** 9, Number.MAX_SAFE_INTEGER),
    delta: fc.constantFrom(Number.MIN_VALUE, 1e-100, 1e-5, 1 - 1e-12),
  });
  fc.assert(
    fc.property(inputs, ({ delta, ...group }) => {
      const epsilon = computeEpsilon([group], delta);
      expect(epsilon).toBeLessThan(Infinity);
      expect(epsilon).toBeGreaterThanOrEqual(0.99 * computeEpsilon([{ ...group, count: 1 }], delta));
    }),
    { seed: 1, numRuns: 16 },
  );
});

test.each([512, 2 ** 20, 10 ** 9])('epsilon does not fall from one round to the next near round %i', (middle) => {
  const epsilons = [-2, -1, 0, 1, 2].map((offset) =>
    computeEpsilon([{ q: 0.01, noiseMultiplier: 3, count: middle + offset }], 1e-5),
  );
  expect(epsilons).toEqual(epsilons.toSorted((a, b) => a - b));
});

test('the order and grouping of releases do not matter, and no release costs nothing', () => {
  const a = { q: 0.1, noiseMultiplier: 1, count: 20 };
  const b = { q: 0.1, noiseMultiplier: 0.7, count: 3 };
  expect(computeEpsilon([a, b, a], 1e-5)).toBe(computeEpsilon([b, { ...a, count: 40 }], 1e-5));
  expect(computeEpsilon([{ ...a, count: 0 }], 1e-5)).toBe(0);
});

test.each([{ q: 2 }, { noiseMultiplier: 0 }, { count: -1 }, { count: Number.NaN }])('%o is an error', (bad) => {
  expect(() => computeEpsilon([{ q: 1, noiseMultiplier: 1, count: 1, ...bad }], 1e-5)).toThrow('Cannot account for');
});

async function budgetOf(dp, sumsPerRound = 1, rounds = 100) {
  const { job } = await resolveJob({ rounds, clients: { count: 1000, perRound: 100 }, privacy: { dp } });
  return new PrivacyAccountant(job, job.privacy.dp, sumsPerRound);
}

test('a target epsilon gives the least noise that meets it', async () => {
  // By dp-accounting, a noise multiplier of 1 costs this.
  const budget = await budgetOf({ epsilon: 7.0466 });
  expect(budget.initialSpent().noiseMultiplier).toBeCloseTo(1, 2);
  expect(budget.allows(budget.initialSpent(), 100)).toBe(true);
  expect(budget.allows(budget.initialSpent(), 101)).toBe(false);
});

test('a budget that cannot be met is refused', async () => {
  for (const [dp, why] of [
    [{ epsilon: 1e-7, delta: 1e-12 }, 'no noise reaches it'],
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

test('the last round of a long run fits its budget between its two sums', async () => {
  const budget = await budgetOf({ noiseMultiplier: 20 }, 2, 5000);
  const between = { ...budget.initialSpent(), rounds: [1, 4999] };
  expect(budget.epsilonAfter(between)).toBeLessThanOrEqual(budget.plannedEpsilon);
});
