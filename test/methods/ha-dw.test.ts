import { expect, test } from 'vitest';
import {
  computeAnchor,
  difficultyWeight,
  haDwSchema,
  updateHistory,
} from '../../methods/rl/extensions/ha-dw/extension.js';
import { groupRelativeAdvantages } from '../../methods/toolkit/rl/advantages.js';
import { mean, range, total } from '../../shared/math.js';
import { enumerateDraws } from '../support/losses.js';
import { runOnRiddles } from '../support/riddles.js';

test.each([
  [0.1, 0.175583],
  [0.25, 0.2778],
  [0.5, 0.5],
  [0.9, 0.824417],
])('among mixed groups of 8, a success rate of %d looks like %d', (rate, seen) => {
  const mixed = [...enumerateDraws([1 - rate, rate], 8)].filter(({ outcomes }) => new Set(outcomes).size > 1);
  const weighted = total(mixed.map(({ outcomes, probability }) => probability * mean(outcomes)));
  expect(weighted / total(mixed.map(({ probability }) => probability))).toBeCloseTo(seen, 6);
});

test.each([
  [2, [2.704461, -0.546779]],
  [7, [0.315891, -4.681183]],
  [8, [0, 0]],
])('with %d of 8 right and an anchor of 0.5, a right and a wrong answer get %j', (right, wanted) => {
  const rewards = range(8).map((i) => Number(i < right));
  const all = groupRelativeAdvantages({ rewards, rollouts: rewards.map(() => ({})) });
  const weighed = [all[0], all[7]].map(({ advantage }) => advantage * difficultyWeight(advantage, right / 8, 0.5, 1.3));
  expect(weighed).toEqual(wanted.map((value) => expect.closeTo(value, 5)));
});

test('a weight is lambda at the anchor, and within a factor of e of that anywhere', () => {
  expect(difficultyWeight(1, 0.4, 0.4, 1)).toBe(1);
  expect(difficultyWeight(1, 0, 1, 1)).toEqual(Math.E);
  expect(difficultyWeight(-1, 0, 1, 1)).toEqual(Math.exp(-1));
});

test('the anchor moves by the spread of its history, and by no less than the floor', () => {
  const after = (history, options) =>
    computeAnchor(updateHistory(history, 0.7, haDwSchema.parse(options)), haDwSchema.parse(options));
  expect(after([0.3, 0.4, 0.5], { anchor: 'evolving' })).toBeCloseTo(0.51633, 6);
  expect(after([0.5, 0.5], { anchor: 'evolving' })).toBeCloseTo(0.51, 12);
  expect(after([], { anchor: 'evolving' })).toBeCloseTo(0.7, 12);
  expect(after([0, 0.3], { history: 2 })).toBeCloseTo(0.5, 12);
});

test("the server's anchor is the accuracy of all the clients' responses, and it changes what they learn", async () => {
  const run = (method, rounds = 2) => runOnRiddles(method, { rounds });
  const first = await run('ha-dw', 1);
  const second = await run('ha-dw');
  const plain = await run('grpo');
  expect(second.metrics.anchor).toBe(first.metrics.reward);
  expect(second.model).not.toEqual(plain.model);

  const own = await run({ name: 'grpo', haDw: { scope: 'client' } }, 1);
  expect(mean(own.kept.flatMap(({ memory }) => memory.anchors))).toBeCloseTo(first.metrics.reward, 12);
});
