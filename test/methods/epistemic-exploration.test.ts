import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  armProbabilities,
  criteriaSchema,
  informationGain,
  sampleArms,
  updateBeliefs,
  valueImprovement,
} from '../../methods/rl/extensions/epistemic-exploration/beliefs.js';
import { range, total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { fruitData, serveInMemory } from '../support/federation.js';
import { finish } from '../support/methods.js';
import { riddleJob, riddlesOf, runOnRiddles } from '../support/riddles.js';

const near = (values) => values.map((value) => expect.closeTo(value, 6));
const criteria = criteriaSchema.parse({});

test('the three criteria, for four arms', () => {
  const beliefs = { b: [9, 9], c: [1, 17], d: [17, 1] };
  const all = [[1, 1], ...Object.values(beliefs)];
  expect(informationGain([1, 1], 1)).toBeCloseTo(Math.LN2 - 0.5, 12);
  expect(all.map((belief) => informationGain(belief, 8))).toEqual(near([0.76639, 0.183686, 0.161249, 0.161249]));
  expect(all.map(valueImprovement)).toEqual(near([0.666667, 0.947368, 0.19883, 0.19883]));
  expect(armProbabilities(beliefs, [...'abcd'], 8, criteria)).toEqual(near([0.511035, 0.359709, 0.064628, 0.064628]));
});

test('whatever the beliefs, every arm keeps its share, and successes and failures inform alike', () => {
  const count = fc.double({ min: 1, max: 1e4, noNaN: true });
  fc.assert(
    fc.property(fc.array(fc.tuple(count, count), { minLength: 1 }), (all) => {
      const probabilitiesAt = (epsilon) => armProbabilities({ ...all }, Object.keys(all), 8, { ...criteria, epsilon });
      expect(total(probabilitiesAt(0.2))).toBeCloseTo(1, 12);
      expect(Math.min(...probabilitiesAt(0.2))).toBeGreaterThanOrEqual(0.2 / all.length);
      expect(probabilitiesAt(1)).toEqual(all.map(() => 1 / all.length));
      expect(informationGain(all[0], 8)).toBeCloseTo(informationGain(all[0].toReversed(), 8), 9);
    }),
    { seed: 10 },
  );
});

test('evidence fades by gamma in each round, and new evidence is added after that', () => {
  const later = range(3).reduce((beliefs) => updateBeliefs(beliefs, [], 0.9), { a: [11, 3] });
  expect(later.a).toEqual(near([1 + 10 * 0.729, 1 + 2 * 0.729]));
  expect(
    updateBeliefs(
      { a: [11, 3] },
      [...'ab'].map((arm) => ({ arm, successes: 2, trials: 8 })),
      0.5,
    ),
  ).toEqual({ a: [8, 8], b: [3, 7] });
});

test('draws follow the chances, up to a cap', () => {
  const share = (most) => total(sampleArms([0.1, 0.9], 2000, new SeededRandom(1), most)) / 2000;
  expect(share()).toEqual(expect.closeTo(0.9, 1.5));
  expect(share(1200)).toBe(0.6);
});

/** Its first half can never be solved. */
function mixed(mark) {
  const { train } = riddlesOf(mark);
  const records = train.records.map((record, row) => (row < 3 ? { ...record, reference: 'never' } : record));
  return { train: { ...train, records, labels: records.map((_, row) => (row < 3 ? 'hopeless' : 'open')) } };
}

const trials = ([a, b]) => a + b - 2;
const own = (method, count) => ({ ...riddleJob(method, count), public: undefined, rounds: 6 });

test('a client spends its rollouts on the prompts that it can learn, and tells nobody which', async () => {
  const { kept, traffic } = await finish(await serveInMemory(own('epistemic-exploration', 1)), {
    a: { data: mixed('x') },
  });
  const { hopeless, open } = kept[0].memory.beliefs;
  expect(hopeless[0]).toBe(1);
  expect(trials(open)).toBeGreaterThan(2 * trials(hopeless));
  expect(JSON.stringify(traffic)).not.toContain('hopeless');
});

test('the server deals most groups to the client that can learn', async () => {
  const { train } = mixed('y');
  const stuck = { train: { ...train, records: train.records.slice(0, 3), labels: train.labels.slice(0, 3) } };
  const server = await serveInMemory(own({ name: 'grpo', explore: { prompts: false, groups: 6 } }, 2));
  const dealt = { a: 0, b: 0 };
  const { traffic, metrics } = await finish(server, { a: { data: riddlesOf('x') }, b: { data: stuck } });
  for (const { up } of traffic) if (up?.values?.delta) dealt[up.values.reward > 0 ? 'a' : 'b'] += up.values.rollouts;
  expect(dealt.a).toBeGreaterThan(2 * dealt.b);
  expect(metrics.leastChance).toBeGreaterThanOrEqual(0.1);
});

test('a supervised job seldom asks a client whose rows are all mastered', async () => {
  const { train } = fruitData('a');
  const data = {
    a: { train: { ...train, labels: train.labels.map(() => 'apple') } },
    b: { train: { ...train, labels: train.labels.map((_, row) => (row % 3 ? 'apple' : 'lime')) } },
  };
  const method = { name: 'fedavg', explore: { clients: 1, rows: 32 } };
  const server = await serveInMemory({ method, rounds: 30, clients: { count: 2 } });
  const { traffic, metrics } = await finish(server, { a: { data: data.a }, b: { data: data.b } });
  const accuracies = traffic.flatMap(({ up }) => (up?.values?.delta ? up.values.accuracy : []));
  const mastered = accuracies.filter((accuracy) => accuracy > 0.9).length;
  expect(accuracies.length).toBe(30);
  expect(mastered).toBeGreaterThan(0);
  expect(mastered).toBeLessThan(10);
  expect(metrics.leastChance).toBeLessThan(0.3);
});

test.each([
  ['fedavg', true, { count: 3, privacy: { secureAggregation: true } }, "this job's privacy hides"],
  ['grpo', true, {}, 'does not learn which public prompts were solved'],
  ['hacpo', { groups: 4 }, {}, 'no groups to deal out'],
  ['grpo', { groups: 4 }, { count: 3, privacy: { secureAggregation: true } }, "this job's privacy hides"],
  ['grpo', { prompts: false }, {}, 'neither prompts nor clients'],
])('%s with %j and %j is refused', (name, explore, job, why) =>
  expect(runOnRiddles({ name, explore }, job)).rejects.toThrow(why),
);
