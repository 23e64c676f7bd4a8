// test/training/class-weights.test.ts trains with these settings, under each method and beside scikit-learn.

import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  balanceExclusiveClasses,
  balanceIndependentLabels,
  sigmoidCrossEntropy,
  softmaxCrossEntropy,
} from '../../datasets/objectives/cross-entropy.js';
import focalLoss from '../../examples/focal-loss.mjs';
import { resolveJob } from '../../jobs/resolve.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { range } from '../../shared/math.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';
import { runInMemory } from '../../testing/index.js';
import oracle from '../fixtures/class-weights.json' with { type: 'json' };
import { engineOf, fastBackends } from '../support/engines.js';
import { fruitData, serveInMemory } from '../support/federation.js';

const near = (values) => values.map((value) => expect.closeTo(value, 4));

describe.each(fastBackends)('on %s', (backend) => {
  const inputs = {
    logits: float32(oracle.logits.flat(), [4, 3]),
    labels: int32(oracle.labels),
    targets: float32(oracle.targets.flat(), [4, 3]),
  };
  // Compiling for WebGPU is slow, and the last case has every control.
  const cases = backend === 'cpu' ? oracle.losses : oracle.losses.slice(-1);

  test.each(cases)("$controls gives PyTorch's losses and gradients", async ({ controls, softmax, sigmoid }) => {
    const outputs = await (await engineOf(backend)).scope(async (compute) =>
      (await compute.load({})).step(inputs, ({ logits, labels, targets }) => {
        const ofClasses = softmaxCrossEntropy(logits, labels, controls);
        const ofLabels = sigmoidCrossEntropy(logits, targets, controls);
        return {
          ofClasses,
          ofLabels,
          ...gradients(ofClasses.sum(), { classGradient: logits }),
          ...gradients(ofLabels.sum(), { labelGradient: logits }),
        };
      })(inputs),
    );
    expect([...outputs.ofClasses.data]).toEqual(near(softmax.values));
    expect([...outputs.classGradient.data]).toEqual(near(softmax.gradient));
    expect([...outputs.ofLabels.data]).toEqual(near(sigmoid.values));
    expect([...outputs.labelGradient.data]).toEqual(near(sigmoid.gradient));
  });
});

test("balanced weights are scikit-learn's, and a class with no rows changes no other's", () => {
  expect(balanceExclusiveClasses([3920, 80])).toEqual(near(oracle.balancedWeights));
  expect(balanceExclusiveClasses([3920, 0, 80])).toEqual(near(oracle.balancedWeights.toSpliced(1, 0, 1)));
  expect(balanceIndependentLabels([10, 0, 100], 100)).toEqual([9, 1, 1]);
});

test.each([
  [{ train: { classWeights: 'balance' } }, 'train.classWeights: it must be "balanced", or a weight'],
  [{ train: { classWeights: { a: -1 } } }, 'train.classWeights'],
  [{ train: { labelSmoothing: 1 } }, 'train.labelSmoothing: it must be below 1'],
  [{ train: { focalGamma: 2 }, model: 'gpt' }, 'train.focalGamma: only a classifier can use this.'],
  [{ train: { classWeights: 'balanced' }, method: 'elstar' }, 'train.classWeights: only a classifier can use this.'],
  [{ train: { labelSmoothing: 0.1 }, method: 'stats' }, 'train.labelSmoothing: "stats" trains nothing.'],
  [{ train: { classWeights: 'balanced', loss: 'focal' } }, 'it changes cross-entropy, and train.loss is "focal"'],
  [{ train: { classWeights: 'balanced' }, privacy: { dp: { epsilon: 3 } } }, 'sites then withhold their counts'],
])('%j is refused', (job, message) => expect(resolveJob(job, [focalLoss])).rejects.toThrow(message));

test('a job that names focal loss with no plugin is told the key for it', () =>
  expect(resolveJob({ train: { loss: 'focal' } })).rejects.toThrow('set train.focalGamma'));

test.each([
  [{ train: { classWeights: { up: 2 } } }, 'train.classWeights.up: it is not among the labels: 0, 1'],
  [{ train: { classWeights: { 0: 0, 1: 0 } } }, 'every weight is 0'],
  [{ train: { focalGamma: 2 }, data: { task: 'regression' } }, 'it is for classes, and the labels call for regression'],
])('%j is refused once the labels are known', async (job, message) => {
  const clients = { a: range(20).map((x) => ({ x, label: x % 2 })) };
  await expect(runInMemory({ model: 'linear', ...job }, { clients })).rejects.toThrow(message);
});

test("a saved model does not hold its run's balanced weights, and a run that starts from it cannot have them", async () => {
  const job = { rounds: 1, clients: { count: 1 }, train: { classWeights: 'balanced' } };
  const server = await serveInMemory({ ...job, model: 'linear' });
  server.client('a', { data: fruitData('a') });
  await server.finished;
  const model = { name: 'linear', from: join(server.out, 'model.safetensors') };
  await expect(serveInMemory({ ...job, model })).rejects.toThrow('the classes come from model.from');
});
