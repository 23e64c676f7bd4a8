import { describe, expect, test } from 'vitest';
import { gradients } from '../../kernels/graph/autodiff.js';
import * as convolution from '../../kernels/graph/convolution.js';
import { concat, oneHot } from '../../kernels/graph/functions.js';
import { traceStep } from '../../kernels/graph/trace.js';
import { networkToLayer, traceNetwork } from '../../models/classifiers/traced-network.js';
import { initialWeights, Pass, sequential, traceVariables, trainable } from '../../models/nn/layer.js';
import {
  avgPool,
  batchNorm,
  conv2d,
  dropout,
  embedding,
  flatten,
  layerNorm,
  linear,
  maxPool,
} from '../../models/nn/layers.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { engineOf } from '../support/engines.js';
import { expectClose, randomTensor } from '../support/tensors.js';

/** It has every kind of step of format 1. */
const layer = sequential({
  conv: conv2d(1, 2, 3, { padding: 1 }),
  norm: batchNorm(2),
  maxPool: maxPool(2),
  avgPool: avgPool(2),
  flatten,
  first: dropout(0.3),
  mix: (x) =>
    concat(
      [x.slice(1, 2, 5).logSoftmax(), x.max({ axis: 1, keepDims: true }).stopGradient().broadcastTo([x.shape[0], 5])],
      1,
    )
      .add(oneHot(x.argmax(), 8).mul(x.trace.literal([1, 2, 3, 4, 5, 6, 7, 8], [8])))
      .where(x.greater(0), x.transpose().tanh().transpose()),
  layerNorm: layerNorm(8),
  words: (() => {
    const table = embedding(2, 8);
    return { ...table, forward: (x, pass) => x.add(table.forward(x.sum({ axis: 1 }).greater(9).cast('int32'), pass)) };
  })(),
  second: dropout(0.3),
  fc: linear(8, 3),
});
const stored = () => JSON.parse(JSON.stringify(traceNetwork(layer, [1, 8, 8])));

async function resultsOf(model, weights, x, training) {
  return (await engineOf('reference')).scope(async (compute) => {
    const workspace = await compute.load(weights);
    const step = workspace.step({ x }, (inputs, trace) => {
      const y = model.forward(inputs.x, new Pass(trace, training ? trace.constant(5, 'int32') : undefined));
      return { y, ...gradients(y.square().sum(), traceVariables(trace, trainable(model.tensors))) };
    });
    return [await step({ x }), await workspace.read()];
  });
}

test.each([false, true])(
  'a stored network does what its layer did, under a prefix (training: %s)',
  async (training) => {
    const [original, replayed] = [layer, networkToLayer(stored())].map((inner) => sequential({ inner }));
    const weights = initialWeights(original.tensors, new SeededRandom(1));
    const x = randomTensor([3, 1, 8, 8], 'x');
    const expected = await resultsOf(original, weights, x, training);
    expect(await resultsOf(replayed, weights, x, training)).toEqual(expected);
    expect(expected[1]['inner.norm.num_batches_tracked'].data[0]).toBe(Number(training));
  },
);

test('only grouped and transposed convolutions need format 2', async () => {
  expect(stored().format).toBe(1);
  for (const convolve of [
    (x, filters) => convolution.conv2d(x, filters, { groups: 2 }),
    (x, filters) => convolution.convTranspose2d(x, filters, { stride: 2, outputPadding: 1 }),
  ]) {
    const original = {
      ...conv2d(1, 2, 3, { bias: false }),
      forward: (x, pass) => flatten(convolve(x, pass.get('weight'))),
    };
    const network = JSON.parse(JSON.stringify(traceNetwork(original, [2, 3, 4])));
    expect(network.format).toBe(2);
    const weights = initialWeights(original.tensors, new SeededRandom(1));
    const x = randomTensor([2, 2, 3, 4], 'x');
    expect(await resultsOf(networkToLayer(network), weights, x, true)).toEqual(
      await resultsOf(original, weights, x, true),
    );
  }
});

test('a network of format 1 keeps its meaning', async () => {
  const graph = {
    steps: [
      { op: 'input', of: [] },
      { op: 'tensor', of: [], name: 'weight' },
      { op: 'reshape', of: [0], shape: [{ batch: 1 }, 2] },
      { op: 'matmul', of: [2, 1], transposeA: false, transposeB: true },
      { op: 'constant', of: [], dtype: 'float32', shape: [2], values: [10, 20] },
      { op: 'sub', of: [4, 3] },
    ],
    output: 5,
    updates: {},
  };
  const tensors = { weight: { dtype: 'float32', shape: [2, 2], role: 'trainable' } };
  const model = networkToLayer({ format: 1, input: [2, 1], outputs: 2, tensors, training: graph, inference: graph });
  const [{ y }] = await resultsOf(model, { weight: float32([1, 2, 3, 4], [2, 2]) }, float32([1, 2], [1, 2, 1]), false);
  expect([...y.data]).toEqual([5, 9]);
});

describe('a network is refused', () => {
  const first = (network, op) => network.training.steps.find((step) => step.op === op);

  test.each([
    ['of a newer format', (n) => Object.assign(n, { format: 3, more: 1 }), /format: it is 3.*Upgrade Covey/],
    [
      'that reads a file',
      (n) => n.inference.steps.push({ op: 'mapped', of: [], file: 'f', offset: 0 }),
      /steps\.\d+\.op/,
    ],
    ['that calls any other method', (n) => Object.assign(first(n, 'tanh'), { op: 'constructor' }), /steps\.\d+\.op/],
    ['that reads a later step', (n) => Object.assign(first(n, 'conv'), { of: [0, 99] }), /99 does not come before/],
    ['that reads a stranger', (n) => Object.assign(first(n, 'tensor'), { name: 'toString' }), /no tensor "toString"/],
    ['that writes a stranger', (n) => Object.assign(n.training.updates, { moment: 0 }), /no tensor "moment"/],
    ['whose shapes do not fit', (n) => Object.assign(first(n, 'slice'), { end: 9 }), /training graph, Cannot take/],
    ['with a huge value', (n) => Object.assign(first(n, 'conv'), { padding: 1e6 }), /too large/],
    ['with a huge tensor', (n) => Object.assign(n.tensors['fc.bias'], { shape: [1e6, 1e6] }), /too large/],
    ['with other outputs than it says', (n) => Object.assign(n, { outputs: 4 }), /not 4 outputs/],
  ])('%s', (_, damage, message) => {
    const network = stored();
    damage(network);
    expect(() => networkToLayer(network)).toThrow(
      expect.objectContaining({ code: 'input', message: expect.stringMatching(message) }),
    );
  });

  test('examples of another shape', () => {
    const model = networkToLayer(stored());
    const x = { dtype: 'float32', shape: [2, 64] };
    expect(() =>
      traceStep(model.tensors, { x }, (inputs, trace) => ({ y: model.forward(inputs.x, new Pass(trace)) })),
    ).toThrow('takes examples of float32[1, 8, 8], and these are float32[64]');
  });
});

test('layerNorm and avgPool give the values of their definitions', async () => {
  const model = sequential({ pool: avgPool(2), flatten, norm: layerNorm(3, { epsilon: 1 / 3 }) });
  const weights = { 'norm.weight': float32([1, 1, 2]), 'norm.bias': float32([0, 5, 0]) };
  // The windows' means are 1, 2 and 3, whose variance is 2/3.
  const [{ y }] = await resultsOf(model, weights, float32([0, 2, 2, 2, 0, 0, 1, 1, 2, 2, 6, 6], [1, 1, 2, 6]), false);
  expectClose({ y }, { y: float32([-1, 5, 2], [1, 3]) }, 1e-6);
});
