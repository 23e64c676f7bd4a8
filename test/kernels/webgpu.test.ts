import { afterAll, describe, expect, test } from 'vitest';
import { Engine } from '../../kernels/engine.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { conv2d } from '../../kernels/graph/convolution.js';
import { resolveShape, symbolic } from '../../kernels/graph/shape.js';
import { traceStep } from '../../kernels/graph/trace.js';
import { requestAdapter } from '../../kernels/node/backends.js';
import { createWebGpuBackend } from '../../kernels/webgpu/backend.js';
import { planKernels } from '../../kernels/webgpu/kernel-plan.js';
import { pollWithSleep } from '../../kernels/webgpu/node/poll-sleep.js';
import { chooseTuning, tunings } from '../../kernels/webgpu/tuning.js';
import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { backendOf, engineOf, hasWebGpu } from '../support/engines.js';
import { expectClose, randomTensor } from '../support/tensors.js';

const N = symbolic('n');
const T = symbolic('t');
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

const withGradients = (inputs, compute) => ({
  inputs,
  body(given) {
    const value = compute(given);
    return { value, ...gradients(value.sin().sum(), given) };
  },
});

/** Sides that leave part of a tile over, and between them reach all code that a tuning changes. */
const variantCases = {
  'a layer': withGradients({ x: [N, 21], w: [21, 75], b: [75] }, ({ x, w, b }) => x.matmul(w).add(b).tanh()),
  'a stack of transposed views': withGradients({ x: [N, T, 2, 3] }, ({ x }) => {
    const heads = x.transpose([0, 2, 1, 3]);
    return heads.matmul(heads, { transposeB: true });
  }),
  'a convolution with stride and padding': withGradients({ x: [N, 2, 12, 11], w: [3, 2, 3, 3] }, ({ x, w }) =>
    conv2d(x, w.mul(0.2), { stride: 2, padding: 1 }),
  ),
  'long sums': {
    inputs: { x: [70, 1101] },
    body: ({ x }) => ({
      rows: x.sum({ axis: 1 }),
      top: x.max(),
      split: x.slice(0, 0, 3).matmul(x, { transposeB: true }),
    }),
  },
};

describe.runIf(hasWebGpu).each(Object.entries(tunings))('the %s kernels', (_, tuning) => {
  const opened =
    hasWebGpu &&
    requestAdapter()
      .then((adapter) => createWebGpuBackend(adapter, undefined, { tuning, waitIdly: pollWithSleep }))
      .then((backend) => new Engine(backend));
  afterAll(async () => (await opened).close());

  test.each(Object.keys(variantCases))('agree with the reference on %s, and repeat', async (name) => {
    const engine = await opened;
    await expectAgreement(engine, variantCases[name]);
    expect(await runsOn(engine, variantCases[name])).toEqual(await runsOn(engine, variantCases[name]));
  });
});

test('the adapter alone decides the tuning', () => {
  const of = (info) => chooseTuning({ info });
  expect(of({ description: 'A graphics card' })).toBe(tunings.hardware);
  expect(of({ description: 'llvmpipe (LLVM 20)' })).toBe(tunings.software);
  expect(of({ isFallbackAdapter: true })).toBe(tunings.software);
});

const descent = {
  variables: { w: [6, 5], b: [5] },
  inputs: { x: [N, 6] },
  body({ x }, trace) {
    const weights = { w: trace.variable('w'), b: trace.variable('b') };
    const weightGradients = gradients(x.matmul(weights.w).add(weights.b).relu().sum(), weights);
    for (const name of ['w', 'b']) trace.assign(name, weights[name].sub(weightGradients[name].mul(0.1)));
  },
};

test('a product takes its bias, activation and update with it, and writes the weights in place', () => {
  const graph = traceStep(floats(descent.variables), floats(descent.inputs), descent.body);
  const { kernels, variables } = planKernels(graph, tunings.hardware);
  expect(kernels.map(({ writes }) => variables.get(writes) ?? graph.nodes[writes].op.f).sort()).toEqual([
    'b',
    'mul',
    'w',
  ]);
});

test('a value that is searched for by equality is computed once', () => {
  const graph = traceStep({}, floats({ x: [N, 4] }), ({ x }) =>
    gradients(x.mul(3).add(1).max({ axis: 1 }).sum(), { x }),
  );
  const [compared] = graph.nodes.find(({ op }) => op.f === 'equal').args;
  expect(planKernels(graph, tunings.hardware).temporaries.has(compared)).toBe(true);
});

test('no kernel binds more buffers than WebGPU guarantees, when a shared term is stored late', () => {
  const inputs = floats(Object.fromEntries(range(8).map((i) => [`x${i}`, [N]])));
  const graph = traceStep({}, inputs, (given) => {
    const [first, ...others] = Object.values(given);
    const shared = range(11).reduce((x) => x.sin(), first);
    const sum = (terms) => terms.reduce((a, b) => a.add(b));
    const early = sum([first, ...others.slice(0, 6)]).add(shared);
    return {
      early,
      late: shared.where(
        others[6],
        others.slice(0, 6).reduce((a, b) => a.mul(b)),
      ),
    };
  });
  expect(Math.max(...planKernels(graph, tunings.hardware).kernels.map(({ reads }) => reads.length))).toBe(7);
});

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
    expect(added).toEqual({ dispatches: 2, submissions: 1, readBacks: 1, allocations: 0, liveBuffers: 0 });
  });
});

test('a nap passes on the value or the failure that it waited for', async () => {
  const later = () => new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
  expect(await pollWithSleep(later().then(() => 7))).toBe(7);
  await expect(pollWithSleep(later().then(() => Promise.reject(new Error('lost'))))).rejects.toThrow('lost');
});
