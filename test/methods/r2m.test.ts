import { describe, expect, test } from 'vitest';
import { auditMetrics, auditRewards } from '../../methods/rl/extensions/r2m/audit.js';
import {
  groupEntropy,
  ownStateWeight,
  pairLoss,
  rewardHeadSpecs,
} from '../../methods/rl/extensions/r2m/cross-attention.js';
import { RewardHead } from '../../methods/rl/extensions/r2m/reward-head.js';
import { initialWeights } from '../../models/nn/layer.js';
import { range, total } from '../../shared/math.js';
import { mapValues, selectByPrefix } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { scale } from '../../shared/tensor/weights.js';
import { engineOf, fastBackends } from '../support/engines.js';
import { serveInMemory } from '../support/federation.js';
import { finish } from '../support/methods.js';
import { riddleJob, riddlesOf, runOnRiddles, tinyModel } from '../support/riddles.js';

const near = (value, digits = 5) => expect.closeTo(value, digits);

test("the reward model's own share falls along a cosine, to its floor", () => {
  expect([0, 25, 43, 44, 99].map((t) => ownStateWeight(t / 100, 0.6))).toEqual(
    [1, 0.853553, 0.609072, 0.6, 0.6].map((share) => near(share)),
  );
});

describe.each(fastBackends)('on %s', (backend) => {
  const within = async (work) => (await engineOf(backend)).scope(work);
  const scored = (weights, share, responses) =>
    within(async (compute) => (await (await RewardHead.load(compute, weights, share)).score([responses]))[0]);
  const lossesOf = (rewards, pair) =>
    within(async (compute) => {
      const inputs = { rewards: float32(rewards), pair: float32(pair) };
      const step = (await compute.load({})).step(inputs, (given) => ({
        ranking: pairLoss(given.rewards, given.pair),
        entropy: groupEntropy(given.rewards),
      }));
      return mapValues(await step(inputs), ({ data }) => data[0]);
    });

  test('the worked example holds, beside a longer response that pads it', async () => {
    const identity = float32([1, 0, 0, 1], [2, 2]);
    const weights = {
      ...mapValues(rewardHeadSpecs({ reward: 2, policy: 2, block: 2 }), () => identity),
      'head.weight': float32([1, -1], [2, 1]),
    };
    const states = range(3).map((i) => [[1, 0, 1][i], [0, 1, 1][i]]);
    const responses = [states, [...states, [5, 7], [2, 3]]].map((each) => ({ own: [1, 0], states: each }));
    expect((await scored(weights, 0.6, responses))[0]).toBeCloseTo(0.681335, 5);
    expect(await scored(weights, 1, responses)).toEqual([near(1), near(1)]);
  });

  test("a group's entropy ignores shift and scale, and is defined for equal scores", async () => {
    const rewards = range(4).map((i) => [2, 1, 0.5, -0.5][i]);
    const pair = [1, 0, 0, -1];
    expect(await lossesOf(rewards, pair)).toEqual({ ranking: near(0.07889), entropy: near(1.078032) });
    const stretched = rewards.map((reward) => 10 * reward + 3);
    expect((await lossesOf(stretched, pair)).entropy).toBeCloseTo(1.078032, 5);
    expect((await lossesOf([1, 1, 1, 1], pair)).entropy).toBeCloseTo(Math.log(4), 5);
  });

  test('the gradient matches finite differences', async () => {
    const random = new SeededRandom(1);
    const vector = (length) => range(length).map(() => random.normal());
    const specs = rewardHeadSpecs({ reward: 3, policy: 4, block: 2 });
    const weights = initialWeights(
      mapValues(specs, (spec) => ({ ...spec, initial: (stream) => 0.7 * stream.normal() })),
      random,
    );
    const responses = [2, 5, 3, 4].map((time) => ({ own: vector(3), states: range(time).map(() => vector(4)) }));
    const ranking = { responses, best: 1, worst: 2, alpha: 0.3 };
    const { optimizerState } = await within(async (compute) =>
      (await RewardHead.load(compute, weights, 0.6)).trainStep([ranking, ranking], {
        isTrainable: () => true,
        lr: 0.1,
      }),
    );
    // After one step, Adam's first moment is a tenth of the gradient.
    const derivatives = scale(selectByPrefix('optimizer.mean.', optimizerState), 10);
    for (const [name, { data, shape }] of Object.entries(weights)) {
      const direction = vector(data.length);
      const lossAt = async (step) => {
        const moved = float32(
          data.map((value, i) => value + step * direction[i]),
          shape,
        );
        const { ranking, entropy } = await lossesOf(
          await scored({ ...weights, [name]: moved }, 0.6, responses),
          [0, 1, -1, 0],
        );
        return 0.7 * ranking + 0.3 * entropy;
      };
      const derivative = total(direction.map((each, i) => each * derivatives[name].data[i]));
      expect(Math.abs(derivative), name).toBeGreaterThan(0.005);
      expect(((await lossAt(0.005)) - (await lossAt(-0.005))) / 0.01, name).toBeCloseTo(derivative, 3);
    }
  });
});

/** The names of the block's and the head's tensors that a client's last reply changed. */
function adaptedIn({ traffic }) {
  const { delta } = traffic.findLast(({ up }) => up?.values?.delta).up.values;
  return Object.entries(selectByPrefix('shared.critic.', delta))
    .flatMap(([name, { data }]) => (data.some(Boolean) ? name.split('.')[0] : []))
    .sort();
}

test.each([
  ['all', ['head', 'key', 'output', 'query', 'value']],
  ['head', ['head']],
  ['nothing', []],
])('with adapts: %s, %j change', async (adapts, changed) => {
  expect(adaptedIn(await runOnRiddles({ name: 'r2m', r2m: { adapts } }, { rounds: 3 }))).toEqual(changed);
});

test("the first round's rewards are the frozen model's, and adapting to them leaves the policy alone", async () => {
  const [frozen, adapting] = await Promise.all(
    [{ adapts: 'nothing' }, { noise: true }].map((r2m) => runOnRiddles({ name: 'grpo', r2m }, { rounds: 1 })),
  );
  expect(adapting.metrics.reward).toBeCloseTo(frozen.metrics.reward, 6);
  expect(adapting.model).toEqual(frozen.model);
  expect(adaptedIn(frozen)).toEqual([]);
  expect(adaptedIn(adapting)).toEqual(['head']);
});

test('prompts need no reference, and labelled pairs join the update', async () => {
  const { train } = riddlesOf('x');
  const records = train.records.map(({ where, prompt }) => ({ where, prompt, answer: 'xx', rejected: 'yy' }));
  const headAfter = async (labelledPairs) => {
    const server = await serveInMemory({ ...riddleJob({ name: 'r2m', r2m: { labelledPairs } }, 1), public: undefined });
    const { traffic } = await finish(server, { a: { data: { train: { ...train, records } } } });
    return traffic.findLast(({ up }) => up?.values?.delta).up.values.delta['shared.critic.head.weight'];
  };
  expect(await headAfter(4)).not.toEqual(await headAfter(0));
});

test.each([
  [{ name: 'r2m', haDw: true }, {}, /method\.haDw.*success rates/],
  [{ name: 'r2m', explore: true }, {}, /method\.explore.*success rates/],
  [{ name: 'hacpo', r2m: true }, {}, /server's verifier/],
  [{ name: 'hacpo', r2m: true }, { models: undefined }, /server's verifier/],
  [{ name: 'r2m', groupSize: 2 }, {}, /at least 3/],
  [{ name: 'r2m' }, { models: undefined }, /models\.reward.*needs it/],
  [{ name: 'r2m' }, { models: { reward: tinyModel } }, /no reward model/],
  [{ name: 'grpo' }, { model: { ...tinyModel, reward: true } }, /cannot use a reward model/],
])('%j with %j is refused', async (method, job, reason) => {
  await expect(runOnRiddles(method, job)).rejects.toThrow(reason);
});

test('an audit counts the pairs that the learned rewards order as the verifier does', async () => {
  const totals = {};
  const context = {
    client: { round: 1 },
    increment: (name, amount) => Object.assign(totals, { [name]: (totals[name] ?? 0) + amount }),
  };
  const rollouts = ['1', '0', '0', '0'].map((text) => ({ text, finished: true }));
  await auditRewards(context, { verify: Number }, [{ record: {}, rollouts }], [[2, 1, 2, 1]]);
  expect(auditMetrics({ ...totals, rollouts: 4 })).toEqual({ verifiedReward: 0.25, pairAccuracy: 2.5 / 3 });
  const [plain, audited] = await Promise.all(
    [false, true].map((audit) => runOnRiddles({ name: 'r2m', r2m: { audit } })),
  );
  expect(audited.model).toEqual(plain.model);
  expect(audited.metrics.verifiedReward).toBeGreaterThan(0);
});
