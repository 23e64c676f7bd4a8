import { describe, expect, test } from 'vitest';
import { attention } from '../../models/nn/attention.js';
import { Pass } from '../../models/nn/layer.js';
import { dropout, mlp } from '../../models/nn/layers.js';
import { GradientAccumulator } from '../../models/training/gradient-accumulator.js';
import { Learner } from '../../models/training/learner.js';
import { createOptimizer } from '../../models/training/optimizers.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { engineOf } from '../support/engines.js';
import { expectClose } from '../support/tensors.js';

const withCompute = async (work) => (await engineOf('reference')).scope(work);

/** Runs `body` once on these variables, and returns its output. */
const evaluate = (variables, body) =>
  withCompute(async (compute) => {
    const workspace = await compute.load(variables);
    const { y } = await workspace.step({}, (_, trace) => ({ y: body(new Pass(trace)) }))({});
    return y;
  });

const weights = { w: { ...float32([1]), role: 'trainable' } };
const sgd = { name: 'sgd', lr: 0.25, momentum: 0 };

/** (w - target)², so a step of `sgd` moves w halfway to the target. */
const squaredError = ({ target }, pass) => pass.get('w').sub(target).square().mean();

describe('Learner.train', () => {
  const train = (options, loop) =>
    withCompute(async (compute) => {
      const learner = await Learner.load(compute, weights, { weights, settings: { optimizer: sgd }, ...options });
      return learner.train(loop);
    });

  test('takes one step on each batch, and reports the mean of the losses before the steps', async () => {
    const batches = [{ target: float32([5]) }, { target: float32([1, 1]) }];
    const result = await train({}, { batches, loss: squaredError });
    expect([...result.weights.w.data]).toEqual([2]);
    expect(result.steps).toBe(2);
    expect(result.loss).toBe((16 + 4) / 2);
  });

  test('with gradient accumulation, steps on the mean of that many batches, and on those left at the end', async () => {
    const batches = [3, 7, 1].map((target) => ({ target: float32([target]) }));
    const settings = { optimizer: sgd, gradientAccumulation: 2 };
    const result = await train({ settings }, { batches, loss: squaredError });
    expect([...result.weights.w.data]).toEqual([2]);
    expect(result.steps).toBe(2);
    expect(result.loss).toBe((4 + 36 + 4) / 3);
  });

  test('uses dropout only when it has a random stream', async () => {
    const loop = {
      batches: [{ x: float32(new Float32Array(101).fill(1)) }],
      loss: ({ x }, pass) => dropout(0.5).forward(x, pass).mul(pass.get('w')).sum(),
    };
    expect((await train({}, loop)).loss).toBe(101);
    // Each value that is kept is doubled.
    const { loss } = await train({ random: new SeededRandom(1) }, loop);
    expect(loss % 2).toBe(0);
    expect(Math.abs(loss - 101)).toBeLessThan(40);
  });
});

test('accumulated gradients are summed, and start from zero after a flush', () =>
  withCompute(async (compute) => {
    const accumulator = new GradientAccumulator(weights);
    const optimizer = createOptimizer(sgd, weights);
    const workspace = await compute.load({ ...weights, ...accumulator.initialState() });
    const add = workspace.step({ target: float32([0]) }, (batch, trace) =>
      accumulator.add(squaredError(batch, new Pass(trace))),
    );
    const flush = workspace.step({}, (_, trace) => accumulator.flush(trace, optimizer.applyGradients));
    const readWeight = async () => (await workspace.read(['w'])).w.data[0];

    await add({ target: float32([2]) });
    await add({ target: float32([4]) });
    expect(await readWeight()).toBe(1);
    await flush({});
    expect(await readWeight()).toBe(1 - 0.25 * (-2 - 6));
    await flush({});
    expect(await readWeight()).toBe(3);
  }));

describe('attention', () => {
  // Two query heads share one key-value head. Their scores are [0, log 3] and [0, -log 3].
  const variables = {
    queries: float32([1, -1], [1, 2, 1, 1]),
    keys: float32([0, Math.log(3)], [1, 1, 2, 1]),
    values: float32([0, 4], [1, 1, 2, 1]),
    bias: float32([Math.log(3), 0]),
    mask: float32([0, 1]),
  };

  test.each([
    ['no options', () => ({}), [3, 1]],
    ['a scale', () => ({ scale: 2 }), [3.6, 0.4]],
    ['a bias', (pass) => ({ bias: pass.get('bias') }), [2, 0.4]],
    ['a mask', (pass) => ({ mask: pass.get('mask') }), [4, 4]],
  ])('with %s weights the values by the softmax of the scores', async (_, options, expected) => {
    const y = await evaluate(variables, (pass) =>
      attention(pass.get('queries'), pass.get('keys'), pass.get('values'), options(pass)),
    );
    expectClose({ y }, { y: float32(expected, [1, 2, 1, 1]) }, 1e-6);
  });
});

test('an MLP is two linear layers around a ReLU, under the given names', async () => {
  const layer = mlp(1, 2, 1, { names: ['up', 'down'] });
  const variables = {
    x: float32([2], [1, 1]),
    'up.weight': float32([1, -1], [2, 1]),
    'up.bias': float32([1, 1]),
    'down.weight': float32([10, 100], [1, 2]),
    'down.bias': float32([5]),
  };
  expect(await evaluate(variables, (pass) => layer.forward(pass.get('x'), pass))).toEqual(float32([35], [1, 1]));
});
