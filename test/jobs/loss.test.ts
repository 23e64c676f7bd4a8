import { describe, expect, test } from 'vitest';
import { defineLoss } from '../../datasets/objectives/loss.js';
import focalLoss from '../../examples/focal-loss.mjs';
import { resolveJob } from '../../jobs/resolve.js';
import { meanSquaredError } from '../../kernels/index.js';
import { BUILT_IN_METHODS } from '../../methods/builtins.js';
import { range } from '../../shared/math.js';
import { runInMemory } from '../../testing/index.js';

const points = range(60).map((i) => ({ x: (i % 10) - 4.5, side: i % 10 < 5 ? 'left' : 'right' }));
const clients = { a: points.slice(0, 20), b: points.slice(20) };

async function trainWeights(train, job = {}) {
  const { model } = await runInMemory({ rounds: 2, model: 'linear', train, ...job }, { clients, plugins: [focalLoss] });
  return [...model.weight.data];
}

test('naming the default loss changes nothing', async () => {
  expect(await trainWeights({ loss: 'cross-entropy' })).toEqual(await trainWeights({}));
});

test.each(['fedavg', 'fedprox', 'scaffold'])(
  'under %s, focal loss with gamma 0 is cross-entropy, and with gamma 2 is not',
  async (method) => {
    const plain = await trainWeights({}, { method });
    const nearPlain = plain.map((weight) => expect.closeTo(weight, 5));
    expect(await trainWeights({ loss: { name: 'focal', gamma: 0 } }, { method })).toEqual(nearPlain);
    expect(await trainWeights({ loss: 'focal' }, { method })).not.toEqual(nearPlain);
  },
);

test('a regression on the absolute error finds the median, where the squared error finds the mean', async () => {
  const absoluteError = defineLoss({
    name: 'absolute-error',
    loss: (outputs, labels) => outputs.reshape(labels.shape).sub(labels).abs(),
  });
  // At each x, a fifth of the labels are 100 and the rest are 0.
  const rows = range(100).map((i) => ({ x: i % 2, y: i < 20 ? 100 : 0 }));
  const findBias = async (loss) => {
    const train = { loss, epochs: 150, batchSize: 100, optimizer: { name: 'sgd', lr: 0.02, momentum: 0 } };
    const job = { rounds: 1, model: 'linear', data: { task: 'regression', testFraction: 0 }, train };
    const { model } = await runInMemory(job, { clients: { a: rows }, plugins: [absoluteError] });
    return model.bias.data[0];
  };
  // The labels have a mean of 20 and a deviation of 40, so 0 is -0.5 once standardised.
  expect(await findBias('absolute-error')).toBeCloseTo(-0.5, 1);
  expect(await findBias('squared-error')).toBeCloseTo(0, 1);
});

test("the resolved job has the loss's defaults, so that clients and a resumed run agree on them", async () => {
  const { job } = await resolveJob({ train: { loss: 'focal' } }, [focalLoss]);
  expect(job.train.loss).toEqual({ name: 'focal', gamma: 2 });
});

test.each([
  [
    { train: { loss: 'focl' } },
    'train.loss: "focl" is not known. Did you mean "focal"? If a plugin adds it, give its --plugin.',
  ],
  [{ train: { loss: 'focal' }, method: 'stats' }, 'train.loss: "stats" trains nothing.'],
  [{ train: { loss: { name: 'focal', gama: 1 } } }, 'train.loss.gama: unknown key'],
  [{ train: { loss: 'focal' }, model: 'gpt' }, 'train.loss: only a classifier can use this.'],
  [{ train: { loss: 'focal' }, method: 'elstar' }, 'train.loss: only a classifier can use this.'],
])('%j is refused', async (job, message) => {
  await expect(resolveJob(job, [focalLoss])).rejects.toThrow(message);
});

test('a loss for the other kind of label is refused', async () => {
  await expect(trainWeights({ loss: 'squared-error' })).rejects.toThrow(
    'train.loss: "squared-error" is for regression, and the labels call for classification.',
  );
});

describe("what a plugin's loss returns", () => {
  const rows = range(20).map((i) => ({ x: i % 5, y: i / 3 }));
  const trainWith = (loss) =>
    runInMemory(
      { rounds: 1, model: 'linear', data: { task: 'regression' }, train: { loss: 'mine' } },
      { clients: { a: rows }, plugins: [defineLoss({ name: 'mine', loss })] },
    );
  const getErrors = (outputs, labels) => outputs.reshape(labels.shape).sub(labels);
  const requirement = 'The loss "mine" must return a float32 tensor of shape [], [batch] or [batch, 1], not';
  const broadcast = 'The loss "mine" combines a [batch, 1] tensor with a [batch] one';

  test.each([
    ['a broadcast', (outputs, labels) => outputs.sub(labels).square(), broadcast],
    ['the mean of a broadcast', meanSquaredError, broadcast],
    ['a row', (...args) => getErrors(...args).reshape([1, -1]), `${requirement} float32 of shape [1, batch].`],
    ['integers', (...args) => getErrors(...args).cast('int32'), `${requirement} int32 of shape [batch].`],
    ['nothing', () => {}, `${requirement} undefined.`],
    ['a number', () => 1, `${requirement} the number 1.`],
    ['a promise', (outputs) => Promise.resolve(outputs), `${requirement} a promise.`],
  ])('%s is refused', async (_, loss, message) => {
    await expect(trainWith(loss)).rejects.toThrow(message);
  });

  test('[], [batch] and [batch, 1] train alike', async () => {
    const { model } = await trainWith((...args) => getErrors(...args).square());
    const scalar = await trainWith((...args) =>
      getErrors(...args)
        .square()
        .mean(),
    );
    const column = await trainWith((outputs, labels) => outputs.sub(labels.reshape(outputs.shape)).square());
    const nearWeights = [...model.weight.data].map((weight) => expect.closeTo(weight, 6));
    expect([...scalar.model.weight.data]).toEqual(nearWeights);
    expect([...column.model.weight.data]).toEqual(nearWeights);
  });

  test('a loss may compare every pair of rows', async () => {
    const pairwise = (outputs, labels) => {
      const errors = getErrors(outputs, labels);
      return errors
        .reshape([-1, 1])
        .sub(errors.reshape([1, -1]))
        .square()
        .mean();
    };
    expect((await trainWith(pairwise)).metrics.trainLoss).toBeGreaterThan(0);
  });
});

const builtIns = await Promise.all(Object.values(BUILT_IN_METHODS).map(async (load) => (await load()).default));
const classifierMethods = builtIns.filter(
  ({ trains = 'any', analytic, predictor }) => ['any', 'classifier'].includes(trains) && !analytic && !predictor,
);

test.each(classifierMethods)('$name trains on train.loss', async ({ name, pooled }) => {
  const tripwire = defineLoss({
    name: 'tripwire',
    loss() {
      throw new Error('The loss was traced.');
    },
  });
  const model = { name: 'mlp', hidden: [4], batchNorm: true };
  const job = {
    rounds: 1,
    method: name === 'fedbuff' ? { name, buffer: 2 } : name,
    model,
    train: { loss: 'tripwire' },
  };
  const run = runInMemory(job, { clients: pooled ? { a: points } : clients, plugins: [tripwire] });
  await expect(run).rejects.toThrow('The loss was traced.');
});
