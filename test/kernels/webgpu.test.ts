import { describe, expect, test } from 'vitest';
import { gradients } from '../../kernels/graph/autodiff.js';
import { resolveShape, symbolic } from '../../kernels/graph/shape.js';
import { pollWithSleep } from '../../kernels/webgpu/node/poll-sleep.js';
import { mapValues } from '../../shared/objects.js';
import { backendOf, engineOf, hasWebGpu } from '../support/engines.js';
import { expectClose, randomTensor } from '../support/tensors.js';

const N = symbolic('n');
const floats = (shapes) => mapValues(shapes, (shape) => ({ dtype: 'float32', shape }));

/** What each of a step's runs gives, and the variables after the last. */
const runsOn = (engine, { variables = {}, inputs = {}, body }) =>
  engine.scope(async (compute) => {
    const workspace = await compute.load(mapValues(variables, (shape, name) => randomTensor(shape, name)));
    const step = workspace.step(floats(inputs), body);
    const results = [];
    for (const sizes of [
      { n: 19, t: 5 },
      { n: 2, t: 1 },
    ])
      results.push(await step(mapValues(inputs, (shape, name) => randomTensor(resolveShape(shape, sizes), name))));
    return [...results, await workspace.read()];
  });

async function expectAgreement(engine, step) {
  const actual = await runsOn(engine, step);
  const expected = await runsOn(await engineOf('reference'), step);
  for (const [i, results] of actual.entries()) expectClose(results, expected[i], 1e-4);
}

const descent = {
  variables: { w: [6, 5], b: [5] },
  inputs: { x: [N, 6] },
  body({ x }, trace) {
    const weights = { w: trace.variable('w'), b: trace.variable('b') };
    const weightGradients = gradients(x.matmul(weights.w).add(weights.b).relu().sum(), weights);
    for (const name of ['w', 'b']) trace.assign(name, weights[name].sub(weightGradients[name].mul(0.1)));
  },
};

describe.runIf(hasWebGpu)('an update', () => {
  const square = { a: [9, 9], b: [9, 9] };
  const updates = {
    'that reads other elements of its variable': ({ a }) => ({ a: a.transpose().add(a) }),
    'that multiplies by its variable': ({ a, b }) => ({ a: a.sub(a.matmul(b).mul(0.1)) }),
    'whose old value a later kernel reads': ({ a, b }) => ({ a: a.add(1), b: b.add(a) }),
    'whose new value a later kernel reads': ({ a, b }) => ({ a: a.add(1), b: b.add(a.add(1).transpose()) }),
    'that two variables share': ({ a, b }) => ({ a: a.mul(b), b: a.mul(b) }),
    'whose old value another variable takes': ({ a }) => ({ a: a.add(1), b: a }),
  };

  test.each(Object.keys(updates))('%s agrees with the reference', async (name) =>
    expectAgreement(await engineOf('webgpu'), {
      variables: square,
      body(_, trace) {
        const next = updates[name](mapValues(square, (_shape, each) => trace.variable(each)));
        for (const [each, value] of Object.entries(next)) trace.assign(each, value);
        return next;
      },
    }),
  );

  test('fused into its gradient agrees with the reference', async () =>
    expectAgreement(await engineOf('webgpu'), descent));
});

test.runIf(hasWebGpu)('outputs cost one read-back, in the same submission and with no allocation', async () => {
  const { counters } = await backendOf('webgpu');
  await (await engineOf('webgpu')).scope(async (compute) => {
    const step = (await compute.load({})).step(floats({ x: [N] }), ({ x }) => ({ total: x.sum(), twice: x.add(x) }));
    await step({ x: randomTensor([8]) });
    const before = { ...counters };
    await step({ x: randomTensor([5]) });
    const added = mapValues(before, (count, name) => counters[name] - count);
    expect(added).toMatchObject({ submissions: 1, readBacks: 1, allocations: 0, liveBuffers: 0 });
  });
});

test('a nap passes on the value or the failure that it waited for', async () => {
  const later = () => new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
  expect(await pollWithSleep(later().then(() => 7))).toBe(7);
  await expect(pollWithSleep(later().then(() => Promise.reject(new Error('lost'))))).rejects.toThrow('lost');
});
