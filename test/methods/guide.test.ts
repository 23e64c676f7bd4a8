// Runs the examples of docs/writing-a-method.md. They are also the tests of wrapping a built-in, and of plugins' extensions.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { type Client, defineMethod, task, tensors, z } from '../../methods/index.js';
import { loadBuiltInMethod } from '../../methods/load-built-in.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { norm, subtract } from '../../shared/tensor/weights.js';
import { runInMemory } from '../../testing/index.js';
import { scratch } from '../support/files.js';
import { GUIDE, GUIDE_EXAMPLES } from '../support/guide.js';
import { riddles, riddleTraining, tinyModel } from '../support/riddles.js';

const ENTRIES = JSON.parse(readFileSync(packagePath('package.json'), 'utf8')).exports;

/** Points an example's imports at the source of the package's entries, and at the other examples. */
const resolveImports = (code: string) =>
  code
    .replace(/'covey-fl(\/[\w/]+)'/g, (_, entry) =>
      JSON.stringify(packagePath(ENTRIES[`.${entry}`].replace('dist/', ''))),
    )
    .replaceAll(".mjs'", ".ts'");

// Vitest transforms a `.ts` file, and so gives it the same modules that this test has.
const folder = scratch(
  Object.fromEntries(Object.entries(GUIDE_EXAMPLES).map(([name, code]) => [`${name}.ts`, resolveImports(code)])),
);
const importExample = (name: string) => import(join(folder, `${name}.ts`));
const importPlugin = async (name: string) => (await importExample(name)).default;

const points = (count: number) => range(count).map((i) => ({ x: (i % 10) - 4.5, side: i % 10 < 5 ? 'left' : 'right' }));

function runOnPoints(job, plugins = [], { clients = { a: points(40), b: points(60) } } = {}) {
  const train = { batchSize: 8, optimizer: { lr: 0.1 } };
  return runInMemory({ model: 'linear', rounds: 2, train, ...job }, { plugins, clients });
}

function runOnRiddles(job, plugins = []) {
  const defaults = {
    model: tinyModel,
    rounds: 1,
    verifier: 'pattern',
    sampling: { maxTokens: 5 },
    train: riddleTraining,
  };
  return runInMemory({ ...defaults, ...job }, { plugins, clients: { a: riddles('x'), b: riddles('y') } });
}

/** A method whose clients each call `work` once on the first weights, and keep the result beside those weights. */
function defineOneCall(work: (client: Client<unknown>, weights, job) => Promise<unknown>) {
  return defineMethod({
    name: 'one-call',
    version: 1,
    summary: 'Calls a function on each client.',
    trains: 'any',
    options: z.strictObject({}),
    create({ job, model }) {
      const call = task({
        name: 'call',
        request: { weights: tensors(model.tensors) },
        reply: {},
        run: async ({ weights }, client) => ({
          reply: {},
          state: { weights, result: await work(client, weights, job) },
        }),
      });
      return {
        tasks: [call],
        initial: ({ weights }) => ({ weights }),
        async round(state, federation) {
          await federation.sum(call, state);
          return state;
        },
      };
    },
  });
}

test('every JavaScript example has a name, and a test below', () => {
  expect(Object.keys(GUIDE_EXAMPLES)).toHaveLength(GUIDE.match(/^```js/gm).length);
  expect(Object.keys(GUIDE_EXAMPLES)).toEqual([
    'sign-step',
    'plain-fedavg',
    'label-smoothing',
    'reward-finishing',
    'measured-fedprox',
    'reinforce',
    'length-penalty',
    'highest-loss',
    'sign-step.test',
  ]);
});

test("sign-step passes the guide's own test", async () => {
  await expect(importExample('sign-step.test')).resolves.toBeDefined();
});

test('plain-fedavg is FedAvg, bit for bit', async () => {
  const { model } = await runOnPoints({ method: 'plain-fedavg' }, [await importPlugin('plain-fedavg')]);
  expect(model).toEqual((await runOnPoints({ method: 'fedavg' })).model);
});

test('label-smoothing takes its 20 steps, and ends with a mean loss below that of chance', async () => {
  const { fitSmoothed } = await importExample('label-smoothing');
  const method = defineOneCall((client, weights, job) => fitSmoothed(client, weights, job.train));
  const { result } = (await runOnPoints({ method: 'one-call', rounds: 1 }, [method])).clientStates.a;
  expect(result.steps).toBe(20);
  expect(result.loss).toBeLessThan(Math.LN2);
});

test("reward-finishing changes a language model's weights", async () => {
  const { rewardFinishing } = await importExample('reward-finishing');
  const method = defineOneCall((client, weights) => rewardFinishing(client, weights, 'x?'));
  const { weights, result } = (await runOnRiddles({ method: 'one-call' }, [method])).clientStates.a;
  expect(norm(subtract(result, weights))).toBeGreaterThan(0);
});

describe('wrapping a built-in', () => {
  test("measured-fedprox keeps FedProx's options, extensions and bits, and adds its metric", async () => {
    const options = { mu: 0.5, explore: true };
    const wrapped = await runOnPoints({ method: { name: 'measured-fedprox', ...options } }, [
      await importPlugin('measured-fedprox'),
    ]);
    const afterOne = await runOnPoints({ method: { name: 'fedprox', ...options }, rounds: 1 });
    const afterTwo = await runOnPoints({ method: { name: 'fedprox', ...options } });
    expect(wrapped.model).toEqual(afterTwo.model);
    expect(wrapped.metrics.stepNorm).toBeCloseTo(norm(subtract(afterTwo.model, afterOne.model)), 6);
  });

  test.each([
    ['fedprx', /"fedprx" is not a built-in method.*fedprox/],
    ['constructor', /"constructor" is not a built-in method/],
  ])('"%s" is refused', (name, message) => expect(loadBuiltInMethod(name)).rejects.toThrow(message));
});

test("reinforce samples as RLOO does, and learns by its own option's baseline", async () => {
  const plugins = [await importPlugin('reinforce')];
  const usual = await runOnRiddles({ method: 'reinforce' }, plugins);
  const noBaseline = await runOnRiddles({ method: { name: 'reinforce', baseline: 0 } }, plugins);
  expect(usual.metrics.reward).toBe((await runOnRiddles({ method: 'rloo' })).metrics.reward);
  expect(noBaseline.model).not.toEqual(usual.model);
});

describe("length-penalty, a plugin's RL extension", () => {
  const run = async (method) => runOnRiddles({ method }, [await importPlugin('length-penalty')]);

  test('changes nothing while it is off, or has no weight', async () => {
    const { model } = await runOnRiddles({ method: 'grpo' });
    expect((await run('grpo')).model).toEqual(model);
    expect((await run({ name: 'grpo', lengthPenalty: { weight: 0 } })).model).toEqual(model);
  });

  test('combines with a built-in extension, and reports its counter', async () => {
    const { model, metrics } = await run({ name: 'rloo', haDw: true, lengthPenalty: true });
    expect(metrics.lengthPenalty).toBeCloseTo((0.1 * metrics.responseTokens) / 5, 6);
    expect(model).not.toEqual((await run({ name: 'rloo', haDw: true })).model);
    expect(model).not.toEqual((await run({ name: 'rloo', lengthPenalty: true })).model);
  });

  test('has its options checked, and is no option of other families', async () => {
    await expect(run({ name: 'grpo', lengthPenalty: { weight: -1 } })).rejects.toThrow('method.lengthPenalty.weight');
    await expect(run({ name: 'fedavg', lengthPenalty: true })).rejects.toThrow('lengthPenalty');
  });
});

describe("highest-loss, a plugin's client selector", () => {
  const method = { name: 'fedavg', highestLoss: { clients: 1 } };

  test('tries every client once, and then asks the one whose labels disagree with the others', async () => {
    const extension = await importPlugin('highest-loss');
    const trained: string[] = [];
    const watched = {
      ...extension,
      create: (options) => () => {
        const { clientSelector } = extension.create(options)();
        const measure = (client, weights) => {
          trained.push(client.id);
          return clientSelector.measure(client, weights);
        };
        return { clientSelector: { ...clientSelector, measure } };
      },
    };
    const flipped = points(40).map(({ x, side }) => ({ x: -x, side }));
    await runOnPoints({ method, rounds: 4 }, [watched], { clients: { a: points(40), b: points(40), c: flipped } });
    expect(trained).toEqual(['a', 'b', 'c', 'c']);
  });

  test('is refused under secure aggregation and under differential privacy', async () => {
    const plugins = [await importPlugin('highest-loss')];
    const clients = { a: points(40), b: points(40), c: points(40) };
    const masked = runOnPoints({ method, privacy: { secureAggregation: true } }, plugins, { clients });
    await expect(masked).rejects.toThrow("this job's privacy hides");
    const noised = runOnRiddles({ method, privacy: { dp: { epsilon: 8, delta: 1e-5, clipNorm: 0.3 } } }, plugins);
    await expect(noised).rejects.toThrow("this job's privacy hides");
  });
});
