import { describe, expect, test } from 'vitest';
import { seededInitialWeights } from '../../models/nn/layer.js';
import { mapValues, pickBy } from '../../shared/objects.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';
import { filterByRole, norm, subtract } from '../../shared/tensor/weights.js';
import { fastBackends } from '../support/engines.js';
import { brief, runMethod } from '../support/methods.js';
import { runOnRankings } from '../support/rankings.js';
import { runOnRiddles } from '../support/riddles.js';
import { expectClose } from '../support/tensors.js';

const sgd = (lr) => ({ name: 'sgd', lr, momentum: 0 });
const mlp = { name: 'mlp', hidden: [4] };

/** Runs a method on the kind of model that it is for. */
const run = (name, kind, job) =>
  ({ classifier: runMethod, language: runOnRiddles, ranking: runOnRankings })[kind](
    { name, ...brief[name] },
    { count: name === 'central' ? 1 : 2, ...job },
  );

/** All that the server and the clients have learnt. */
const learntBy = ({ model, serverModel, kept }) =>
  pickBy(collectTensors({ model, serverModel, kept }), ({ dtype }) => dtype === 'float32');

describe('train.freeze', () => {
  test.each([
    ...['fedavg', 'fedadam', 'scaffold', 'fedbuff', 'central'].map((name) => [name, 'classifier', 'bn1']),
    ...['fedprox', 'dpo', 'grpo', 'fedcollm'].map((name) => [name, 'language', '*.mlp']),
    ['t-mkr', 'ranking', 'entity'],
  ])(
    'under %s, what is frozen of a %s model stays as it was, and is in no request or reply',
    async (name, kind, freeze) => {
      const { model, traffic, instance } = await run(name, kind, {
        rounds: 2,
        train: { freeze, optimizer: sgd(0.05) },
      });
      const frozenNames = Object.keys(filterByRole(instance.model.tensors, 'frozen'));
      const start = {
        ...traffic.find(({ down }) => down?.weights).down.weights,
        ...traffic.find(({ frozen }) => frozen).frozen.weights,
      };
      const changes = mapValues(subtract(model, start), (change) => norm({ change }));
      expect(frozenNames.length).toBeGreaterThan(0);
      expect(Object.keys(pickBy(changes, (change, tensor) => change > 0 && frozenNames.includes(tensor)))).toEqual([]);
      expect(Math.max(...Object.values(changes))).toBeGreaterThan(0);
      const sent = traffic.flatMap(({ up, down }) => Object.keys(collectTensors(up ?? down ?? {})));
      expect(sent.length).toBeGreaterThan(0);
      expect(sent.filter((path) => frozenNames.some((tensor) => path.endsWith(`/${tensor}`)))).toEqual([]);
    },
  );

  test('each client downloads the frozen tensors once in a run', async () => {
    const { traffic } = await runMethod('fedavg', {
      rounds: 4,
      model: { name: 'mlp', hidden: [16] },
      train: { freeze: 'fc1' },
    });
    const downloads = traffic.filter(({ frozen }) => frozen);
    const expected = {
      isDownload: true,
      frozen: { weights: { 'fc1.weight': expect.anything(), 'fc1.bias': expect.anything() } },
    };
    expect(downloads).toEqual([expected, expected]);
  });

  test.each(fastBackends)('on %s, a frozen BatchNorm trains on its running statistics', async (backend) => {
    // With a mean of 0 and a variance of 1 it is the identity, but for its epsilon.
    const job = { rounds: 1, backend, train: { batchSize: 8, optimizer: sgd(0.1) } };
    const plain = await runMethod('fedavg', { ...job, model: mlp });
    const frozen = await runMethod('fedavg', {
      ...job,
      model: { ...mlp, batchNorm: true },
      train: { ...job.train, freeze: 'bn1' },
    });
    expectClose(
      pickBy(frozen.model, (_, name) => name in plain.model),
      plain.model,
      1e-4,
    );
  });
});

describe('train.lrSchedule', () => {
  test.each([
    ...['fedavg', 'scaffold', 'fedper', 'fedcg'].map((name) => [name, 'classifier']),
    ...['fedavg', 'dpo', 'gspo', 'fedmkt'].map((name) => [name, 'language']),
    ['calir', 'ranking'],
  ])('under %s, a %s model warms up at the rate that the schedule gives', async (name, kind) => {
    const warmingUp = { optimizer: sgd(0.2), lrSchedule: { warmupRounds: 3 } };
    const scheduled = await run(name, kind, { rounds: 1, train: warmingUp });
    const plain = await run(name, kind, { rounds: 1, train: { optimizer: sgd(0.05) } });
    expectClose(learntBy(scheduled), learntBy(plain), 1e-5);
  });

  test.each(fastBackends)("on %s, AdamW's state outlasts a round and its rate does not", async (backend) => {
    const job = (rounds, lrSchedule) => ({
      rounds,
      count: 1,
      backend,
      model: mlp,
      train: { steps: 1, optimizer: { name: 'adamw', lr: 0.01, weightDecay: 1 }, lrSchedule },
    });
    const first = await runMethod('central', job(1));
    const secondStep = async (lrSchedule) =>
      subtract((await runMethod('central', job(2, lrSchedule))).model, first.model);
    const halved = await secondStep({ name: 'exponential', gamma: 0.5 });
    expectClose(subtract(await secondStep(), halved), halved, 1e-6);
  });
});

describe('train.gradientAccumulation', () => {
  const optimizer = { name: 'sgd', lr: 0.05 };

  test.each([
    ...fastBackends.map((backend) => ['fedprox', 'classifier', { backend, model: mlp }]),
    ['scaffold', 'classifier', { model: mlp }],
    ['fedavg', 'language', {}],
    ['grpo', 'language', {}],
  ])('under %s, a %s model takes the steps of one larger batch, with %j', async (name, kind, job) => {
    const train = { epochs: 2, clipNorm: 1, optimizer };
    const accumulated = await run(name, kind, { ...job, train: { ...train, batchSize: 2, gradientAccumulation: 4 } });
    const large = await run(name, kind, { ...job, train: { ...train, batchSize: 8 } });
    expectClose(accumulated.model, large.model, 1e-5);
  });

  test('steps counts optimiser steps', async () => {
    const job = (train) => ({ rounds: 1, model: mlp, train: { steps: 2, optimizer, ...train } });
    const accumulated = await runMethod('fedavg', job({ batchSize: 3, gradientAccumulation: 2 }));
    expectClose(accumulated.model, (await runMethod('fedavg', job({ batchSize: 6 }))).model, 1e-6);
    const start = seededInitialWeights(accumulated.instance.job, accumulated.instance.model);
    expect(norm(subtract(accumulated.model, start))).toBeGreaterThan(0.01);
  });
});
