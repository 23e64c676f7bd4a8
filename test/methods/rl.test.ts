import { describe, expect, test } from 'vitest';
import { computeRewards } from '../../domains/language/verifier-rewards.js';
import { defineVerifier, sequenceLoss, tokenLoss } from '../../methods/index.js';
import { leaveOneOutAdvantages, reinforceLoss } from '../../methods/rl/rloo.js';
import { groupRelativeAdvantages } from '../../methods/toolkit/rl/advantages.js';
import { mean, range, total } from '../../shared/math.js';
import { selectByPrefix } from '../../shared/objects.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';
import { add, scale } from '../../shared/tensor/weights.js';
import { serveInMemory } from '../support/federation.js';
import { fixture } from '../support/language.js';
import { computeTerm, enumerateDraws } from '../support/losses.js';
import { finish } from '../support/methods.js';
import { riddleJob, riddlesOf, runOnRiddles, tinyModel } from '../support/riddles.js';
import { expectClose } from '../support/tensors.js';

const near = (values, digits = 5) => values.map((value) => expect.closeTo(value, digits));
const advantages = (of, rewards) =>
  of({ rewards, rollouts: rewards.map(() => ({ logProbs: [] })) }).map(({ advantage }) => advantage);

test('advantages of the rewards 1, 0, 0, 0', () => {
  expect(advantages(groupRelativeAdvantages, [1, 0, 0, 0])).toEqual(near([1.5, -0.5, -0.5, -0.5]));
  expect(advantages(leaveOneOutAdvantages, [1, 0, 0, 0])).toEqual(near([1, -1 / 3, -1 / 3, -1 / 3]));
  expect(advantages(groupRelativeAdvantages, [1, 1, 1])).toEqual([0, 0, 0]);
});

describe('a response whose tokens have the ratios 1.25, 0.9 and 1.1', () => {
  const old = [-1, -2, -3];
  const now = [1.25, 0.9, 1.1].map((ratio, t) => old[t] + Math.log(ratio));
  const term = (loss, advantage = 1) => computeTerm(loss, now, { old, advantage });

  test('GRPO clips the first, unless the advantage is negative', async () => {
    const grpo = tokenLoss('rollout', [0.2, 0.2], 0);
    expect(await term(grpo)).toMatchObject({
      terms: expect.closeTo(1.066667, 5),
      derivatives: near([0, 0.3, 1.1 / 3]),
      clipped: 1,
    });
    expect(await term(grpo, -1)).toMatchObject({ terms: expect.closeTo(-1.083333, 5), clipped: 0 });
  });

  test('DAPO lets it pass', async () => {
    expect((await term(tokenLoss('token', [0.2, 0.28], 0))).terms / 3).toBeCloseTo(1.083333, 5);
  });

  test('GSPO clips the whole response', async () => {
    expect((await term(sequenceLoss([0.2, 0.2], 0))).terms).toBeCloseTo(1.073615, 5);
    expect(await term(sequenceLoss([0.0003, 0.0004], 0))).toMatchObject({
      terms: expect.closeTo(1.0004, 6),
      derivatives: [0, 0, 0],
    });
  });
});

describe('a policy of 0.5, 0.3 and 0.2 over three answers', () => {
  const policy = [0.5, 0.3, 0.2];

  async function expectedGradient(advantagesOf) {
    const gradient = [0, 0, 0];
    for (const { outcomes, probability } of enumerateDraws(policy, 4)) {
      const all = advantagesOf(outcomes.map((answer) => Number(answer === 0)));
      for (const [i, answer] of outcomes.entries()) {
        const [derivative] = (await computeTerm(reinforceLoss, [Math.log(policy[answer])], { advantage: all[i] }))
          .derivatives;
        for (const logit of range(3))
          gradient[logit] += (probability * derivative * (Number(logit === answer) - policy[logit])) / 4;
      }
    }
    return gradient;
  }

  test("RLOO's gradient is unbiased, and centring on the mean gives three quarters of it", async () => {
    const truth = [0.25, -0.15, -0.1];
    expect(await expectedGradient((rewards) => advantages(leaveOneOutAdvantages, rewards))).toEqual(near(truth));
    expect(await expectedGradient((rewards) => rewards.map((reward) => reward - mean(rewards)))).toEqual(
      near(truth.map((derivative) => 0.75 * derivative)),
    );
  });

  test('the estimate of divergence has the true one as its mean', async () => {
    const reference = [0.7, 0.2, 0.1];
    const estimates = [];
    for (const [answer, probability] of policy.entries()) {
      const old = [Math.log(probability)];
      const columns = { advantage: 0, reference: [Math.log(reference[answer])] };
      estimates.push(
        -probability * (await computeTerm(tokenLoss('rollout', [0.2, 0.2], 1), old, { ...columns, old })).terms,
      );
    }
    expect(total(estimates)).toBeCloseTo(0.092033, 5);
  });
});

test('DAPO draws again for groups that teach nothing, three times at most, and counts the cost', async () => {
  const job = { ...riddleJob({ name: 'dapo', prompts: 2 }, 1), rounds: 1, public: undefined, verifier: 'never' };
  const server = await serveInMemory(job, { verifier: defineVerifier({ name: 'never', verify: () => false }) });
  expect((await finish(server, { a: { data: riddlesOf('x') } })).metrics.rollouts).toBe(4 * 2 * 8);
});

test('weights are averaged within a group only, and one full-batch step on each client is the step on their union', async () => {
  const run = async (groups, groupOf) => {
    const train = { batchSize: 999, clipNorm: 1e9, optimizer: { name: 'sgd', lr: 0.1 } };
    const server = await serveInMemory({
      ...riddleJob('grpo'),
      rounds: 1,
      public: undefined,
      train,
      clients: { groups, quorum: 4 },
    });
    const clients = [...'abcd'].map((id, i) => [id, { data: riddlesOf('xy'[i % 2]), group: groupOf(id) }]);
    return finish(server, Object.fromEntries(clients));
  };
  const alone = await run(
    [...'abcd'].map((name) => ({ name })),
    (id) => id,
  );
  const three = await run([{ name: 'abc', count: 3 }, { name: 'd' }], (id) => (id === 'd' ? id : 'abc'));
  // The loss is a mean over responses, so the gradient on the union is the mean of the clients' gradients.
  const union = scale(
    [...'abc'].map((id) => selectByPrefix(`${id}/`, alone.model)).reduce((a, b) => add(a, b)),
    1 / 3,
  );
  expectClose(selectByPrefix('abc/', three.model), union, 1e-6);
  expectClose(selectByPrefix('d/', three.model), selectByPrefix('d/', alone.model), 1e-6);
  expect(selectByPrefix('d/', three.model)).not.toEqual(selectByPrefix('abc/', three.model));
});

test('under LoRA, only the adapter travels in a round', async () => {
  const { traffic } = await runOnRiddles('fedavg', { rounds: 1, model: { name: 'pretrained', from: fixture('gpt2') } });
  const names = Object.keys(collectTensors(traffic));
  expect(names.length).toBeGreaterThan(0);
  expect(names.filter((name) => !name.includes('lora_'))).toEqual([]);
});

test('a prompt past the context is refused before it can stop a run', async () => {
  const server = await serveInMemory(riddleJob('gspo', 1));
  await expect(server.client('a', { data: riddlesOf('x'.repeat(tinyModel.context)) }).done).rejects.toThrow(
    'riddles.jsonl, line 1: the model "gpt" cannot take this record: its prompt has 26 tokens, and the context holds 24',
  );
  expect((await finish(server, { b: { data: riddlesOf('x') } })).metrics.rollouts).toBe(48);
});

describe('judging', () => {
  const rollouts = [
    { text: 'good', finished: true },
    { text: 'odd', finished: true },
    { text: 'good', finished: false },
  ];
  const judgeWith = (verify, warn) =>
    computeRewards({ name: 'mine', verify }, [{ record: { where: 'line 3' }, rollouts }], { round: 1, warn });

  test.each([
    ['throws', () => JSON.parse('{')],
    ['gives NaN', () => Number.NaN],
    ['gives 7', async () => 7],
  ])('a response on which the verifier %s scores 0, as does one that was cut short', async (_, odd) => {
    const warnings = [];
    expect(
      await judgeWith(
        (text) => text === 'good' || odd(),
        (warning) => warnings.push(warning),
      ),
    ).toEqual([[1, 0, 0]]);
    expect(warnings).toEqual([expect.stringMatching(/"mine" failed on 1 of 2 responses.*line 3/)]);
  });
});
