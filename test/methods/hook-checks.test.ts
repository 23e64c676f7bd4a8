import { describe, expect, test } from 'vitest';
import {
  averaging,
  averagingExtensionPoint,
  defineExtension,
  defineMethod,
  float32,
  rlExtensionPoint,
  scale,
  z,
} from '../../methods/index.js';
import { range } from '../../shared/math.js';
import { runInMemory } from '../../testing/index.js';
import { riddles, tinyModel } from '../support/riddles.js';

const options = z.strictObject({});
const clients = { a: range(20).map((i) => ({ x: (i % 10) - 4.5, side: i % 10 < 5 ? 'left' : 'right' })) };
const run = (method, plugins = []) => runInMemory({ method, model: 'linear', rounds: 2 }, { clients, plugins });

const runHooks = (createHooks) =>
  run('mine', [
    defineMethod({
      name: 'mine',
      version: 1,
      summary: '',
      options,
      create: (setup) => averaging(setup, createHooks(setup)),
    }),
  ]);

describe("averaging's hooks", () => {
  test.each([
    [
      { severStep: (step) => ({ step }) },
      'hooks of the method "mine": "severStep" is not a known key. Did you mean "serverStep"?',
    ],
    [{ serverStep: async (step) => ({ step }) }, '"serverStep" must be a synchronous function, not an async function.'],
    [{ serverStep: (step) => Promise.resolve({ step }) }, 'must be an object, not a promise.'],
    [{ serverStep: (delta) => delta }, 'The result of serverStep in the method "mine", { step, memory }:'],
    [{ serverStep() {} }, 'must be an object, not undefined.'],
    [{ serverStep: (step) => ({ step, memroy: 1 }) }, 'Did you mean "memory"?'],
    [{ serverStep: ({ weight }) => ({ step: { weight } }) }, '"bias" is missing. It must be a tensor of float32[2].'],
    [{ serverStep: (delta) => ({ step: { ...delta, bias: float32([1]) } }) }, '"bias" must be a tensor of float32[2]'],
    [{ localFitOptions: () => ({ penalti() {} }) }, '"penalti" is not a known key. Did you mean "penalty"?'],
    [{ localFitOptions() {} }, 'The result of localFitOptions in the method "mine" must be an object'],
    [{ localFitOptions: () => ({ settings: { epochs: 2 } }) }, '"batchSize" is missing'],
    [{ localFitOptions: () => ({ settings: { lr: 0.1 } }) }, '"lr" is not a known key'],
    [{ localFitOptions: () => ({ penalty: () => 1 }) }, 'must return a tensor of shape [], not the number 1.'],
    [{ clientSelector: { fields: {}, measure() {} } }, '"selectClients" is missing'],
    [{ createLocalUpdate: () => ({ task: {}, computeDeltas() {} }) }, 'Did you mean "computeDelta"?'],
  ])('mistake %# is refused', async (hooks, message) => {
    await expect(runHooks(() => hooks)).rejects.toThrow(message);
  });

  test("a step with no memory, and the job's own settings, are FedAvg", async () => {
    const { model } = await runHooks(({ job }) => ({
      serverStep: (step) => ({ step }),
      localFitOptions: () => ({ settings: job.train }),
    }));
    expect(model).toEqual((await run('fedavg')).model);
    const halved = await runHooks(() => ({ serverStep: (delta) => ({ step: scale(delta, 0.5) }) }));
    expect(halved.model).not.toEqual(model);
  });
});

describe("an extension's hooks", () => {
  test.each([
    [() => () => ({ serverStep: (delta) => delta }), 'The result of serverStep in the extension "extra"'],
    [
      () => ({ serverStep: (step) => ({ step }) }),
      '"create" in the extension "extra" must return a function of the hooks',
    ],
  ])('mistake %# in an extension of averaging is refused', async (create, message) => {
    const extension = defineExtension({ name: 'extra', extends: averagingExtensionPoint, options, create });
    await expect(run({ name: 'fedavg', extra: true }, [extension])).rejects.toThrow(message);
  });

  test.each([
    [{ filterGroups: () => false }, 'The RL hooks of the extension "extra": "filterGroups" is not a known key.'],
    [{ filterGroup: async () => false }, '"filterGroup" must be a synchronous function'],
  ])('mistake %# in an extension of the RL loop is refused', async (hooks, message) => {
    const plugins = [defineExtension({ name: 'extra', extends: rlExtensionPoint, options, create: () => () => hooks })];
    const job = { method: { name: 'grpo', extra: true }, model: tinyModel, rounds: 1 };
    await expect(runInMemory(job, { plugins, clients: { a: riddles('x') } })).rejects.toThrow(message);
  });
});
