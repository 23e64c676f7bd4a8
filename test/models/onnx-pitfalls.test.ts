// Modules that import without complaint, and would train wrongly if the file were taken at its word.

import { readFileSync } from 'node:fs';
import { runInMemory } from 'covey-fl/testing';
import { describe, expect, test } from 'vitest';
import { OnnxModelBuilder } from '../../kernels/cpu/onnx-builder.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { symbolic } from '../../kernels/graph/shape.js';
import { importOnnx } from '../../models/classifiers/onnx/import.js';
import { loadOnnx } from '../../models/classifiers/onnx/node/load.js';
import { networkToLayer } from '../../models/classifiers/traced-network.js';
import { Pass, traceVariables, trainable } from '../../models/nn/layer.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { engineOf } from '../support/engines.js';

const fixture = (...path) => packagePath('test', 'fixtures', 'onnx', ...path);
const pitfall = (name) => fixture('pitfalls', name);
const note = (text) => expect.stringContaining(text);
const closeTo = (values) => values.map((value) => expect.closeTo(value, 5));

/** PyTorch's first outputs for `x`, and the first gradients of their sum by `a.bias`. */
const expected = JSON.parse(readFileSync(pitfall('expected.json'), 'utf8'));
const x = float32(expected.x, [4, 4]);

/** A training pass: the outputs `y`, and the gradients of their sum by `x` and by each weight. */
async function differentiate({ network, weights }, x) {
  const layer = networkToLayer(network);
  return (await engineOf('cpu')).scope(async (compute) =>
    (await compute.load(weights)).step({ x }, (inputs, trace) => {
      const y = layer.forward(inputs.x, new Pass(trace, trace.constant(0, 'int32')));
      return { y, ...gradients(y.sum(), { ...inputs, ...traceVariables(trace, trainable(layer.tensors)) }) };
    })({ x }),
  );
}

// As nodes, since an initializer would be taken for a tensor of the module.
const floats = (m, value) =>
  m.node(
    'Constant',
    [],
    Array.isArray(value) ? { value_floats: { floats: value } } : { value_float: { float: value } },
  );
const integers = (m, values) => m.node('Constant', [], { value_ints: values });

/** Imports a function of `[batch, 2]`. */
function importFunction(build) {
  const model = new OnnxModelBuilder();
  model.output('y', build(model, model.input('x', 'float32', [symbolic('n'), 2])), 'float32', []);
  return importOnnx(model.encode().bytes);
}

async function train(model, records, settings = {}) {
  const warnings = [];
  const job = {
    rounds: 5,
    model,
    train: { epochs: 2, batchSize: 16, optimizer: { name: 'adam', lr: 0.01 }, ...settings },
  };
  const result = await runInMemory(job, {
    clients: { a: records.slice(0, records.length / 2), b: records.slice(records.length / 2) },
    onEvent: ({ event, message }) => event === 'warning' && warnings.push(message),
  });
  return { ...result, warnings };
}

const points = readFileSync(pitfall('d.csv'), 'utf8')
  .trim()
  .split('\n')
  .slice(1)
  .map((line) => line.trim().split(','))
  .map(([a, b, label]) => ({ a: Number(a), b: Number(b), label }));

describe('a final activation', () => {
  test('is left out, so the module learns as it does without one', async () => {
    const baseline = await train(pitfall('logit.onnx'), points);
    for (const activation of ['Sigmoid', 'Softmax']) {
      const { metrics, warnings } = await train(pitfall(`${activation.toLowerCase()}.onnx`), points);
      expect(metrics.accuracy, activation).toBeGreaterThan(baseline.metrics.accuracy - 0.03);
      // With probabilities for logits, no row's loss could be below -log(0.73).
      expect(metrics.loss, activation).toBeLessThan(0.31);
      expect(warnings).toContainEqual(note(`ends in ${activation}`));
    }
  });

  test.each([
    ['Sigmoid', (m, x) => m.node('Flatten', [m.node('Sigmoid', [m.node('Unsqueeze', [x, integers(m, [2])])])])],
    [
      'Softmax',
      (m, x) => m.node('Flatten', [m.node('Softmax', [m.node('Unsqueeze', [x, integers(m, [2])])], { axis: 1 })]),
    ],
    ['LogSigmoid', (m, x) => m.node('Log', [m.node('Sigmoid', [x])])],
  ])('is found as %s among other operators', async (activation, build) => {
    const imported = importFunction(build);
    const { y } = await differentiate(imported, float32([-3, 5], [1, 2]));
    expect(y.data[1] - y.data[0]).toBeCloseTo(8, 5);
    expect(imported.notes).toContainEqual(note(`ends in ${activation},`));
  });

  test.each([
    ['a Tanh', (m, x) => m.node('Tanh', [x]), true],
    [
      'one probability of two',
      (m, x) => m.node('Gather', [m.node('Softmax', [x]), integers(m, [1])], { axis: 1 }),
      true,
    ],
    ['1 - p', (m, x) => m.node('Sub', [floats(m, 1), m.node('Sigmoid', [x])]), true],
    ['a soft cap of 30', (m, x) => m.node('Mul', [m.node('Tanh', [x]), floats(m, 30)]), false],
    ['a LogSoftmax', (m, x) => m.node('LogSoftmax', [x]), false],
  ])('that cannot be undone gets a warning only if it limits confidence: %s', (_, build, warns) => {
    expect(importFunction(build).notes.some((text) => text.includes('cannot become confident'))).toBe(warns);
  });
});

describe('freezing', () => {
  const rows = points.map(({ a, b, label }) => ({ a, b, sum: a + b, product: a * b, label }));

  test('a BatchNorm by name makes it use its running statistics', async () => {
    const { y, 'a.bias': gradient } = await differentiate(
      await loadOnnx(pitfall('frozen-bn.onnx'), { freeze: ['f'] }),
      x,
    );
    expect([...y.data.slice(0, 3)]).toEqual(closeTo(expected['frozen-bn'].y));
    expect([...gradient.data.slice(0, 3)]).toEqual(closeTo(expected['frozen-bn'].grad));
  });

  test('keeps the named tensors through a run, which trains the rest', async () => {
    const { weights } = await loadOnnx(pitfall('frozen-bn.onnx'));
    const { model, warnings } = await train(pitfall('frozen-bn.onnx'), rows, { freeze: ['f', 'a.bias'] });
    const changed = Object.keys(weights).filter((name) => String(model[name].data) !== String(weights[name].data));
    expect(changed.sort()).toEqual(['a.weight', 'b.bias', 'b.weight']);
    expect(warnings).not.toContainEqual(note('train.freeze'));
  });

  test('is suggested where the file cannot say', async () => {
    const { notes } = await loadOnnx(pitfall('frozen-bn.onnx'));
    expect(notes).toContainEqual(note('requires_grad=False'));
    expect(notes).toContainEqual(note('BatchNorm "f" was exported in eval mode'));
  });

  test.each(['frozen.onnx', 'frozen.legacy.onnx'])(
    'follows %s, in which another BatchNorm was training',
    async (name) => {
      const { network, notes } = await loadOnnx(fixture(name));
      expect(Object.keys(network.training.updates).sort()).toEqual(
        ['num_batches_tracked', 'running_mean', 'running_var'].map((statistic) => `moving.${statistic}`),
      );
      expect(notes).toContainEqual(note('BatchNorm "fixed" was in eval mode'));
    },
  );
});

describe('at 0', () => {
  test("a fractional power after a ReLU has PyTorch's gradient", async () => {
    const { y, 'a.bias': gradient } = await differentiate(await loadOnnx(pitfall('pow.onnx')), x);
    expect([...y.data.slice(0, 3)]).toEqual(closeTo(expected.pow.y));
    expect([...gradient.data.slice(0, 3)]).toEqual(closeTo(expected.pow.grad));
  });

  const powerOf = (exponent) => (m, x) => m.node('Pow', [m.node('Relu', [x]), floats(m, exponent)]);
  const relu6 = (m, x) =>
    m.node('Clip', [m.node('Add', [x, floats(m, 1)]), ...[0, 6].map((bound) => floats(m, bound))]);

  test.each([
    ['a square root', (m, x) => m.node('Sqrt', [m.node('Relu', [x])]), 0.25],
    ['a fourth root', powerOf(0.25), 0.25 * 4 ** -0.75],
    ['a power for each column', powerOf([0.5, 2.5]), 2.5 * 4 ** 1.5],
    ['a ReLU6', relu6, 1],
  ])('%s passes no gradient', async (_, build, gradientAt4) => {
    const { x: gradient } = await differentiate(importFunction(build), float32([-1, 4], [1, 2]));
    expect([...gradient.data]).toEqual([expect.closeTo(0, 9), expect.closeTo(gradientAt4, 4)]);
  });
});

test('adaptive pooling to a size that does not divide the image trains', async () => {
  // The class is the bright quarter.
  const images = range(80).map((row) => {
    const label = row % 4;
    const isBright = (pixel) => 2 * Math.floor(pixel / 32) + Math.floor((pixel % 8) / 4) === label;
    return {
      ...Object.fromEntries(
        range(64).map((pixel) => [`p${pixel}`, Number(isBright(pixel)) + Math.sin(row * 64 + pixel) / 4]),
      ),
      label: `q${label}`,
    };
  });
  expect((await train(pitfall('adaptive.onnx'), images)).metrics.accuracy).toBeGreaterThan(0.9);
});
