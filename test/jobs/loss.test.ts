import { expect, test } from 'vitest';
import { defineLoss } from '../../datasets/objectives/loss.js';
import focalLoss from '../../examples/focal-loss.mjs';
import { resolveJob } from '../../jobs/resolve.js';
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
  [{ train: { loss: 'focl' } }, 'train.loss: "focl" is not known. Did you mean "focal"?'],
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
