import { expect, test } from 'vitest';
import { tokenLoss } from '../../methods/index.js';
import { sageSchema, searchRollouts } from '../../methods/rl/extensions/sage/extension.js';
import { searchChains, selectMostConfident } from '../../methods/rl/extensions/sage/search.js';
import { createPolicyLoss, toTrainingExample } from '../../methods/toolkit/rl/training-examples.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { languageSchemas } from '../../models/language/options.js';
import { Trainer } from '../../models/language/trainer.js';
import { mean, range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { engineOf } from '../support/engines.js';
import { riddles, runOnRiddles, tinyModel } from '../support/riddles.js';

const [WORD, SEPARATOR, CLOSE, END] = range(4);
const search = { width: 2, count: 1, maxSteps: 100, maxStepTokens: 9, maxTokens: 999, context: 999 };
const sampleOf = (answer, logProbs = answer.map(() => -1)) => ({ answer, logProbs, entropy: 0, finished: false });

/** A stand-in for a model. Its steps come from `step`, and its answer is the end of the text. */
const scripted = (step, prompts, how = {}) =>
  searchChains(
    {
      sample: async (texts, { count, temperature, random }) =>
        texts.map((_, i) => range(count).map((j) => (temperature ? step(random.fork(i, j), j) : sampleOf([END])))),
      score: async (sequences) => sequences.map(() => ({ logProbs: [-9] })),
    },
    range(prompts).map(() => [WORD]),
    { ...search, separator: SEPARATOR, close: CLOSE, ends: [END], random: new SeededRandom(1), ...how },
  );

test('the most confident chains stay, and one that closes is taken though it ranks last', async () => {
  const logProbs = [
    [-0.1, -0.2, -0.3],
    [-0.6, -0.05],
    [-0.2, -0.2, -0.1, -0.1, -0.1, -0.1],
    [-0.4, -0.7],
  ];
  const steps = logProbs.map((each, i) => sampleOf(each.map(() => WORD).with(-1, i === 3 ? CLOSE : SEPARATOR), each));
  expect(selectMostConfident(steps, 2)).toEqual([steps[2], steps[0]]);
  const [{ chains, generated }] = await scripted((_, j) => steps[j], 1);
  expect(chains).toMatchObject([{ answer: [WORD, CLOSE, END], logProbs: [-0.4, -0.7, -1], finished: true }]);
  expect(generated).toBe(14);
});

test('a model that closes one step in five is stopped after 1.49 steps', async () => {
  const found = await scripted((random) => sampleOf([random.uniform() < 0.2 ? CLOSE : SEPARATOR]), 3000);
  const steps = found.map(({ chains: [{ answer }] }) => answer.length - 1);
  expect(mean(steps.map((count) => Number(count === 1)))).toBeCloseTo(0.5904, 1.3);
  expect(mean(steps)).toBeCloseTo(1.492173, 1.1);
});

test('a model that never closes is closed at the limit of steps, or of tokens', async () => {
  const endless = (how) => scripted(() => sampleOf([WORD, SEPARATOR]), 1, { count: 2, ...how });
  const closed = {
    answer: [WORD, SEPARATOR, WORD, SEPARATOR, CLOSE, END],
    logProbs: [-1, -1, -1, -1, -9, -1],
    forced: 4,
  };
  expect((await endless({ maxSteps: 2 }))[0].chains).toMatchObject([closed, closed]);
  const cut = { answer: [WORD, SEPARATOR, WORD, CLOSE], finished: false };
  expect((await endless({ maxTokens: 4 }))[0].chains).toMatchObject([cut, cut]);
});

const withPolicy = async (work) =>
  (await engineOf('cpu')).scope(async (compute) => {
    const model = buildLanguageModel(
      languageSchemas[0].parse({ ...tinyModel, tokenizer: { alphabet: 'xy?abcdefghijklmnop' } }),
    );
    return work(await LoadedModel.load(compute, model, await model.start(new SeededRandom(1))));
  });

test("a searched response has the policy's plain log-probabilities, and a forced token counts for nothing in the loss", () =>
  withPolicy(async (policy) => {
    const options = sageSchema.parse({ separator: 'y', close: '?', maxSteps: 2, maxStepTokens: 2 });
    const found = await searchRollouts(policy, riddles('x', 20), options, {
      maxTokens: 9,
      random: new SeededRandom(1),
    });
    const rollouts = found.flatMap((group) => group.rollouts);
    const fresh = await policy.score(rollouts);
    expect(rollouts.map(({ logProbs }) => logProbs)).toEqual(
      fresh.map(({ logProbs }) => logProbs.map((each) => expect.closeTo(each, 5))),
    );

    const hooks = { searchedPerGroup: 2, loss: tokenLoss('token', [0.2, 0.2], 0) };
    const trainer = await Trainer.create(policy, { optimizer: { name: 'sgd' }, computeLoss: createPolicyLoss(hooks) });
    const forced = rollouts.find((rollout) => rollout.forced !== undefined);
    const { loss } = await trainer.update([
      toTrainingExample(hooks, { ...forced, advantage: 1 }, { update: 0, lossScale: 1 }),
    ]);
    expect(-loss).toBeCloseTo(forced.answer.length - 1, 4);
  }));

const sage = { separator: 'y', close: '?' };

test('with no place for the search it is the base method, and with two it keeps the size of a group', async () => {
  const run = (more) => runOnRiddles({ name: 'grpo', ...more }, { rounds: 1 });
  const plain = await run();
  const none = await run({ sage: { ...sage, rollouts: 0 } });
  const two = await run({ sage });
  expect(none.model).toEqual(plain.model);
  expect(two.metrics.rollouts).toBe(plain.metrics.rollouts);
  expect(two.metrics.searchCost).toBeGreaterThan(two.metrics.searchedTokens);
  expect(two.metrics.reward).toBeCloseTo((6 * two.metrics.ordinaryReward + 2 * two.metrics.searchedReward) / 8, 9);
});

test.each([
  [{ separator: 'xy' }, '"xy" is not one token'],
  [{ ...sage, rollouts: 3 }, 'a search of width 2'],
  [{ ...sage, rollouts: 8, width: 8 }, 'must leave ordinary samples'],
])('%j is refused', (options, why) => expect(runOnRiddles({ name: 'grpo', sage: options })).rejects.toThrow(why));
