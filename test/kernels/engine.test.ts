import { describe, expect, test } from 'vitest';
import { Engine } from '../../kernels/engine.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { conv2d } from '../../kernels/graph/convolution.js';
import { concat, dropout } from '../../kernels/graph/functions.js';
import { symbolic } from '../../kernels/graph/shape.js';
import { traceStep } from '../../kernels/graph/trace.js';
import { createReferenceBackend } from '../../kernels/reference/backend.js';
import { range } from '../../shared/math.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';
import { backendOf, engineOf, fastBackends, hasWebGpu } from '../support/engines.js';
import { randomTensor } from '../support/tensors.js';

const rows = { x: { dtype: 'float32', shape: [symbolic('batch'), 2] } };

describe.each(['reference', ...fastBackends])('on %s', (backend) => {
  const load = async (variables, work) =>
    (await engineOf(backend)).scope(async (compute) => work(await compute.load(variables)));

  test('a step reads variables as they were, so two can be swapped', () =>
    load({ a: float32([1]), b: float32([2]) }, async (workspace) => {
      const swap = workspace.step({}, (_, trace) => {
        trace.assign('a', trace.variable('b'));
        trace.assign('b', trace.variable('a'));
        return { before: trace.variable('a') };
      });
      const seen = [await swap({}), await swap({}), await swap({})];
      expect(seen.map(({ before }) => before.data[0])).toEqual([1, 2, 1]);
      expect(await workspace.read()).toEqual({ a: float32([2]), b: float32([1]) });
    }));

  test('later steps leave alone what was loaded or read, and roles come back', () => {
    const start = { ...int32([5], []), role: 'counter' };
    return load({ count: start }, async (workspace) => {
      const step = workspace.step({}, (_, trace) => trace.assign('count', trace.variable('count').add(1)));
      await step({});
      const { count } = await workspace.read();
      await step({});
      await step({});
      expect(start.data[0]).toBe(5);
      expect(count).toEqual({ ...int32([6], []), role: 'counter' });
      expect((await workspace.read()).count.data[0]).toBe(8);
    });
  });

  test('dropout keeps the stated share, and draws anew for each seed', () =>
    load({}, async (workspace) => {
      const step = workspace.step({ seed: { dtype: 'int32', shape: [] } }, ({ seed }, trace) => ({
        kept: dropout(trace.constant(1).broadcastTo([20000]), 0.25, seed),
      }));
      const [first, second] = [await step({ seed: int32([1], []) }), await step({ seed: int32([2], []) })].map(
        ({ kept }) => kept.data,
      );
      expect(first.reduce((a, b) => a + b) / 20000).toBeCloseTo(1, 1);
      expect(first.filter((value, i) => value && second[i]).length / 20000).toBeCloseTo(0.75 ** 2, 1);
    }));

  test('an input of the wrong shape is named', () =>
    load({}, (workspace) =>
      expect(workspace.step(rows, ({ x }) => ({ x }))({ x: randomTensor([4, 3]) })).rejects.toThrow(
        'Input "x" must be float32[batch, 2], not float32[4, 3]',
      ),
    ));
});

test.each(fastBackends)('a large embedding gradient loses no update and repeats on %s', async (backend) => {
  const indices = int32(range(4096).map((i) => (i * 7) % 128));
  await (await engineOf(backend)).scope(async (compute) => {
    const workspace = await compute.load({ table: randomTensor([128, 256]) });
    const step = workspace.step({ indices }, (inputs, trace) => {
      const table = trace.variable('table');
      return gradients(table.gather(inputs.indices).sum(), { table });
    });
    for (const _ of range(2)) expect(new Set((await step({ indices })).table.data)).toEqual(new Set([32]));
  });
});

test('mistakes are found while tracing', () => {
  const trace = (body) => () =>
    traceStep({ w: { dtype: 'float32', shape: [3, 3] } }, rows, ({ x }, step) => ({ y: body(x, step.variable('w')) }));
  expect(trace((x, w) => x.matmul(w))).toThrow('Cannot multiply [batch, 2] by [3, 3]');
  expect(trace((x, w) => x.add(w))).toThrow('do not broadcast');
  expect(trace((x) => x.reshape([4, -1]))).toThrow('Cannot reshape [batch, 2] to [4, -1]');
  expect(trace((x) => x.add(x.cast('int32')))).toThrow('Cannot mix float32 with int32');
  expect(trace((x) => concat([x, x], 0))).toThrow('must have a fixed length');
  expect(trace((x, w) => conv2d(x.reshape([-1, 1, 1, 2]), w.reshape([1, 1, 3, 3])))).toThrow('window does not fit');
  expect(trace((x) => gradients(x, { x }).x)).toThrow('must be a float32 scalar');
});

test('what needs no gradient gets no gradient work', () => {
  const square = { dtype: 'float32', shape: [2, 2] };
  const { nodes } = traceStep({ frozen: square, head: square }, rows, ({ x }, trace) => {
    const head = trace.variable('head');
    return gradients(x.matmul(trace.variable('frozen')).matmul(head).square().sum(), { head });
  });
  expect(nodes.filter(({ op }) => op.kind === 'matmul')).toHaveLength(3);
});

test('a graph is compiled once across tasks, and a cancelled task stops at its next step', async () => {
  const backend = createReferenceBackend();
  const calls = [];
  const engine = new Engine({
    ...backend,
    compile: (...args) => backend.compile(...args).then(() => calls.push('compile')),
    release: async () => calls.push('release'),
  });
  const stop = new AbortController();
  const work = () =>
    engine.scope(
      async (compute) => (await compute.load({})).step(rows, ({ x }) => ({ y: x.exp() }))({ x: randomTensor([1, 2]) }),
      stop.signal,
    );
  await work();
  await work();
  stop.abort(new Error('withdrawn'));
  await expect(work()).rejects.toThrow('withdrawn');
  expect(calls).toEqual(['compile', 'release', 'release', 'release']);
});

describe.runIf(hasWebGpu)('WebGPU', () => {
  test('an element-wise chain is one dispatch, with no allocation or read-back', async () => {
    const { counters } = await backendOf('webgpu');
    await (await engineOf('webgpu')).scope(async (compute) => {
      const workspace = await compute.load({ w: randomTensor([2]) });
      const step = workspace.step(rows, ({ x }, trace) =>
        trace.assign('w', x.mul(3).add(trace.variable('w')).tanh().exp().sum({ axis: 0 })),
      );
      await step({ x: randomTensor([8, 2]) });
      const before = { ...counters };
      await step({ x: randomTensor([5, 2]) });
      expect(counters).toEqual({ ...before, dispatches: before.dispatches + 1 });
    });
  });

  test('a tensor may need more workgroups than one axis of a dispatch can have', async () => {
    const count = 65536 * 64 + 5;
    const { all } = await (await engineOf('webgpu')).scope(async (compute) =>
      (await compute.load({})).step({}, (_, trace) => ({ all: trace.iota(count) }))({}),
    );
    expect(all.data.length).toEqual(count);
    expect(all.data.findIndex((value, i) => value !== i)).toEqual(-1);
  });

  test('a tensor over the binding limit is explained', async () => {
    const huge = (await engineOf('webgpu')).scope(async (compute) =>
      (await compute.load({})).step({}, (_, trace) => ({ all: trace.iota(2 ** 31) }))({}),
    );
    await expect(huge).rejects.toThrow(/8192 MiB is over this GPU's limit/);
  });
});
