import { expect, test } from 'vitest';
import {
  assignCredit,
  computeGain,
  createBandit,
  predictScores,
  trainBandit,
} from '../../methods/rl/extensions/rollout-scheduler/bandit.js';
import { pickTopWithExploration } from '../../methods/rl/extensions/rollout-scheduler/selection.js';
import { range, total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { engineOf } from '../support/engines.js';
import { runOnRiddles } from '../support/riddles.js';

const near = (value) => expect.closeTo(value, 6);

test('a gain is shared out by the size of each advantage', () => {
  const after = { reward: 0.46, entropy: 0.52 };
  const gain = computeGain({ reward: 0.4, entropy: 0.5 }, after);
  expect(gain).toEqual(near(0.04));
  expect(computeGain({ reward: 0.4, entropy: 0.05 }, after)).toEqual(near(0.06));
  expect(assignCredit(createBandit(new SeededRandom(1)), gain, [1.5, -0.5, 0])).toEqual({
    targets: [1.034962, 0.344987, 0].map(near),
    mean: near(0.004),
    variance: near(0.00241),
  });
});

test('with no exploration a choice is the best K, and with some it has that many others', () => {
  const scores = new SeededRandom(1).shuffled(range(100));
  const picked = (explore) => pickTopWithExploration(scores, 20, explore, new SeededRandom(2)).map((i) => scores[i]);
  expect(picked(0).sort((a, b) => a - b)).toEqual(range(20).map((i) => 80 + i));
  expect(new Set(picked(0.1)).size).toBe(20);
  expect(picked(0.1).filter((score) => score >= 82).length).toBe(18);
});

test('the bandit starts with no preference, and learns the one that is rewarded', async () => {
  const chosen = [0, 2].map((advantage) => ({
    advantage,
    features: range(10).map((i) => (i === 1 ? advantage : 0.5)),
  }));
  await (await engineOf('cpu')).scope(async (compute) => {
    const scores = async (bandit) => [
      ...(await predictScores(
        compute,
        bandit,
        chosen.map(({ features }) => features),
      )),
    ];
    const bandit = createBandit(new SeededRandom(1));
    expect(await scores(bandit)).toEqual([0, 0]);
    const [low, high] = await scores(await trainBandit(compute, bandit, chosen, 0.1));
    expect(high - low).toBeGreaterThan(0.5);
  });
});

const scheduled = (scheduler, rounds) => runOnRiddles({ name: 'gspo', prompts: 2, scheduler }, { rounds, count: 1 });

test('choosing everything is the base method', async () => {
  const { model } = await scheduled(false, 2);
  for (const scheduler of [{ mode: 'group', keep: 1 }, { rounds: 1 }])
    expect((await scheduled(scheduler, 2)).model).toEqual(model);
});

test('the buffer fills and then rolls, its rollouts stay as they were sampled, and none of them leaves', async () => {
  const runs = [await scheduled(true, 1), await scheduled(true, 3), await scheduled(true, 5)];
  const [first, third, fifth] = runs.map(({ kept }) => kept[0].memory.schedule);
  expect([first, third, fifth].map(({ buffer }) => buffer.length)).toEqual([16, 48, 64]);
  expect(new Set(fifth.buffer.map(({ round }) => round))).toEqual(new Set([2, 3, 4, 5]));
  expect(third.buffer.slice(0, 16).map(({ experience }) => experience)).toEqual(
    first.buffer.map(({ experience }) => experience),
  );
  expect(total(third.buffer.map(({ uses }) => uses))).toBe(48);
  expect(third.buffer.some(({ entropy }, i) => i < 16 && entropy !== first.buffer[i].entropy)).toBe(true);

  const learnt = ({ bandit }) => bandit.weights['fc2.weight'].data.some(Boolean);
  expect(learnt(first)).toBe(false);
  expect(learnt(third)).toBe(true);
  expect(runs[2].metrics.reused).toBeGreaterThan(0);
  const fields = runs[2].traffic.flatMap(({ up }) => Object.entries(up?.values ?? {}));
  expect(new Set(fields.flatMap(([name, value]) => (typeof value === 'number' ? [] : name)))).toEqual(
    new Set(['delta']),
  );
});

test('RLOO cannot learn from old rollouts', () =>
  expect(runOnRiddles({ name: 'rloo', scheduler: true })).rejects.toThrow('no ratio to correct an old rollout by'));

test("a shared network travels with the policy, and learns a round later, from the federation's gain", async () => {
  const run = (rounds) => runOnRiddles({ name: 'gspo', prompts: 2, scheduler: { shared: true } }, { rounds });
  const { traffic, model } = await run(4);
  const name = 'shared.scheduler.fc2.weight';
  const changed = traffic.flatMap(({ up }) => up?.values?.delta?.[name].data.some(Boolean) ?? []);
  expect(changed).toEqual(range(8).map((i) => i >= 4));
  expect(name in model).toBe(false);

  const replies = traffic.flatMap(({ up }) => (up?.values?.delta ? up.values : []));
  const [before, after] = [2, 4].map((first) => {
    const sum = (field) => replies[first][field] + replies[first + 1][field];
    return { reward: sum('ordinaryReward') / sum('ordinaryRollouts'), entropy: sum('entropy') / sum('tokens') };
  });
  expect(traffic.findLast(({ down }) => down?.notes).down.notes.gain).toEqual([near(computeGain(before, after))]);
  await expect(runOnRiddles({ name: 'hacpo', scheduler: { shared: true } })).rejects.toThrow('average no weights');
});
