import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { gradients } from '../../kernels/graph/autodiff.js';
import { avgPool2d, conv2d, maxPool2d } from '../../kernels/graph/convolution.js';
import * as f from '../../kernels/graph/functions.js';
import { resolveShape, symbolic } from '../../kernels/graph/shape.js';
import { traceStep } from '../../kernels/graph/trace.js';
import { interpret } from '../../kernels/reference/interpret.js';
import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { engineOf, fastBackends } from '../support/engines.js';
import { expectClose, randomTensor } from '../support/tensors.js';

const N = symbolic('n');
const T = symbolic('t');
const positive = (x) => x.square().add(0.5);
/** Integers in [0, limit), with repeats. */
const ids = (x, limit) =>
  x
    .sigmoid()
    .mul(limit)
    .floor()
    .minimum(limit - 1)
    .cast('int32');
const seed = (x) => x.trace.constant(-12345, 'int32');

/** Each case is the shapes of its inputs and a function of them. */
const cases = {
  'exp, log and sqrt': [[[N, 5]], (x) => x.exp().add(positive(x).log()).sub(positive(x).sqrt())],
  'sin and cos': [[[N, 5]], (x) => x.sin().add(x.cos().mul(2))],
  'random draws': [
    [[N, 5]],
    (x) => x.mul(f.normal(x.shape, seed(x))).add(f.randomIndices([5], 9, seed(x)).cast('float32')),
  ],
  'softplus and KL': [
    [
      [N, 5],
      [N, 5],
    ],
    (a, b) => f.klDivergence(a, f.softplus(b.mul(50))),
  ],
  'tanh and sigmoid': [[[N, 5]], (x) => x.tanh().mul(x.sigmoid())],
  'saturated tanh and sigmoid': [
    [[N, 5]],
    (x) => x.sign().mul(200).add(x).tanh().add(x.sign().mul(200).sigmoid()).add(x),
  ],
  'relu, abs, neg and floor': [[[N, 5]], (x) => x.relu().add(x.abs().neg().mul(x.floor()))],
  'silu and leakyRelu': [[[N, 5]], (x) => f.silu(x).add(f.leakyRelu(x, 0.2))],
  'gelu and clamp': [[[N, 5]], (x) => f.gelu(x.mul(3)).add(f.clamp(x, -0.3, 0.5))],
  'erf and standardize': [[[N, 5]], (x) => f.erf(x.mul(2)).add(f.standardize(x, -1, 1e-5))],
  literals: [
    [
      [N, 3],
      [4, 3],
    ],
    (x, table) =>
      x
        .mul(x.trace.literal([0.5, -2, 3], [3]))
        .mul(table.gather(x.trace.literal([3, 0, 3], [3], 'int32')).sum({ axis: 0 })),
  ],
  'segment sums and unit rows': [
    [[N, 3], [N], [T, 1]],
    (x, at, rows) =>
      f.l2Normalize(
        f
          .segmentSum(x, ids(at, 3), 3)
          .gather(ids(rows, 3).reshape([-1]))
          .add(rows),
      ),
  ],
  logSumExp: [[[N, 5]], (x) => f.logSumExp(x.mul(200)).div(200)],
  'broadcast arithmetic': [[[N, 1, 4], [3, 1], []], (a, b, c) => a.mul(b).sub(c).div(positive(b))],
  'maximum and minimum': [[[N, 4], [4]], (a, b) => a.maximum(b).add(a.minimum(b).mul(2))],
  where: [[[N, 4], [4], [N, 1]], (a, b, c) => a.where(c.greater(0), b)],
  broadcast: [[[3, 1]], (x) => x.broadcastTo([2, 3, 4])],
  'reshape and transpose': [[[N, 3, 4]], (x) => x.transpose([2, 0, 1]).reshape([2, -1]).transpose()],
  'slice and concat': [
    [
      [N, 6],
      [N, 2],
    ],
    (a, b) => f.concat([a.slice(1, 1, 4), b, a.slice(-1, 3, 6)], 1),
  ],
  'sums and means': [
    [[N, 3, 4]],
    (x) =>
      x
        .sum({ axis: 1 })
        .add(x.mean({ axis: [0, 1] }))
        .add(x.sum()),
  ],
  'a long sum': [[[N, 3, 200]], (x) => x.sum({ axis: [0, 2] }).add(x.max({ axis: [0, 2] }))],
  'max, min and variance': [
    [[N, 5]],
    (x) =>
      x
        .max({ axis: 1 })
        .sub(x.min({ axis: 1 }))
        .add(x.variance({ axis: 1 })),
  ],
  argmax: [[[N, 5]], (x) => f.oneHot(x.floor().argmax(), 5).mul(x)],
  softmax: [[[N, T, 5]], (x) => x.mul(30).logSoftmax().add(x.softmax())],
  crossEntropy: [[[N, 5], [N]], (x, y) => f.crossEntropy(x, ids(y, 5))],
  matmul: [
    [
      [N, 37],
      [37, 70],
    ],
    (a, b) => a.matmul(b),
  ],
  'matmul, both transposed': [
    [
      [5, N],
      [3, 5],
    ],
    (a, b) => a.matmul(b, { transposeA: true, transposeB: true }),
  ],
  'matmul with a long inner axis': [
    [
      [2, 1100],
      [3, 1100],
    ],
    (a, b) => a.matmul(b, { transposeB: true }),
  ],
  'stacked matmul': [
    [
      [N, 2, T, 4],
      [N, 2, T, 4],
    ],
    (a, b) => a.matmul(b, { transposeB: true }),
  ],
  'a layer on sequences': [[[N, T, 4], [4, 3], [3]], (x, w, b) => x.matmul(w).add(b)],
  'scaled matmul with addends': [
    [[4, 3], [3, 5], [4, 5], []],
    (a, b, c, d) => c.mul(3).sub(a.matmul(b).mul(2)).mul(a.neg().matmul(b).sub(d)),
  ],
  gather: [
    [
      [4, 2, 3],
      [N, T],
    ],
    (table, x) => table.gather(ids(x, 4)),
  ],
  'gather from a larger table': [
    [
      [70, 2],
      [N, T],
    ],
    (table, x) => table.gather(ids(x, 3).mul(30)),
  ],
  dropout: [[[N, T, 7]], (x) => f.dropout(f.dropout(x, 0.3, seed(x)), 0.3, seed(x))],
  conv: [
    [
      [N, 2, 6, 5],
      [3, 2, 3, 3],
    ],
    (x, w) => conv2d(x, w),
  ],
  'conv with stride and padding': [
    [
      [N, 2, 8, 7],
      [3, 2, 3, 3],
    ],
    (x, w) => conv2d(x, w, { stride: 2, padding: 1 }),
  ],
  'conv that skips pixels': [
    [
      [N, 3, 4, 4],
      [2, 3, 1, 1],
    ],
    (x, w) => conv2d(x, w, { stride: 2 }),
  ],
  maxPool: [[[N, 2, 5, 4]], (x) => maxPool2d(x, 2)],
  'overlapping maxPool': [[[N, 2, 5, 6]], (x) => maxPool2d(x.sub(9), 3, { stride: 2, padding: 1 })],
  avgPool: [[[N, 2, 5, 4]], (x) => avgPool2d(x, 3, { stride: 1, padding: 1 })],
  'an image among other ops': [
    [[N, 2, 4, 4], [2, 2, 1, 1], [4], [N, 1, 1, 1]],
    (x, w, row, each) => {
      const y = conv2d(x, w).add(x).mul(row).add(each);
      return y
        .sub(y.mean({ axis: [0, 2, 3], keepDims: true }))
        .mul(f.oneHot(y.argmax(), 4))
        .slice(2, 1, 3);
    },
  ],
  'a chain over more buffers than a kernel can bind': [
    range(12).map(() => [N, 3]),
    (...all) => all.reduce((a, b) => a.mul(0.5).add(b)),
  ],
};

/** The case's value, a scalar made of it, and that scalar's gradient by each input. */
function bodyOf(compute) {
  return (inputs, trace) => {
    const value = compute(...Object.values(inputs));
    const loss = value.mul(trace.uniform(value.shape, trace.constant(7, 'int32')).add(0.5)).sum();
    return { value, loss, ...gradients(loss, inputs) };
  };
}

const typesOf = (shapes) => Object.fromEntries(shapes.map((shape, i) => [`x${i}`, { dtype: 'float32', shape }]));
const valuesOf = (types, sizes) =>
  mapValues(types, ({ shape }, name) => randomTensor(resolveShape(shape, sizes), name, sizes.n));

/** One compiled step, run on sizes that shrink and then grow. */
async function runOn(backend, types, body, prepare = (values) => values) {
  return (await engineOf(backend)).scope(async (compute) => {
    const step = (await compute.load({})).step(types, body);
    const results = [];
    for (const sizes of [
      { n: 3, t: 2 },
      { n: 1, t: 1 },
      { n: 5, t: 3 },
    ])
      results.push(await step(prepare(valuesOf(types, sizes))));
    return results;
  });
}

async function expectAgreement(backend, ...step) {
  const actual = await runOn(backend, ...step);
  const expected = await runOn('reference', ...step);
  for (const [i, results] of actual.entries()) expectClose(results, expected[i], 1e-4);
}

describe.each(Object.entries(cases))('%s', (_, [shapes, compute]) => {
  const types = typesOf(shapes);

  test('has the gradient that finite differences give', () => {
    const graph = traceStep({}, types, bodyOf(compute));
    const forward = traceStep({}, types, (...args) => ({ loss: bodyOf(compute)(...args).loss }));
    const sizes = { n: 2, t: 2 };
    const inputs = mapValues(valuesOf(types, sizes), ({ shape, data }) => ({ shape, data: Float64Array.from(data) }));
    const evaluate = (of, output) => interpret(of, ({ name }) => inputs[name], sizes)[of.outputs[output]].data;
    for (const [name, { data }] of Object.entries(inputs)) {
      const gradient = evaluate(graph, name);
      for (let i = 0; i < data.length; i += Math.ceil(data.length / 12)) {
        const [above, below] = [1e-6, -2e-6].map((shift) => {
          data[i] += shift;
          return evaluate(forward, 'loss')[0];
        });
        data[i] += 1e-6;
        expect(gradient[i], `${name}[${i}]`).toBeCloseTo((above - below) / 2e-6, 4);
      }
    }
  });

  test.each(fastBackends)('agrees with the reference on %s', (backend) =>
    expectAgreement(backend, types, bodyOf(compute)),
  );
});

describe.each(fastBackends)('on %s', (backend) => {
  test('equal maxima in a window give the gradient to the first, as on an even background', async () => {
    const coarse = (values) => mapValues(values, (tensor) => ({ ...tensor, data: tensor.data.map(Math.round) }));
    for (const pool of [(x) => maxPool2d(x, 2), (x) => maxPool2d(x, 3, { stride: 1, padding: 1 })]) {
      await expectAgreement(backend, typesOf([[N, 2, 4, 4]]), bodyOf(pool), coarse);
    }
  });

  test('random programs agree with the reference, however they are fused', async () => {
    const moves = [
      (a, b) => a.add(b),
      (a, b) => a.mul(b).tanh(),
      (a, b) => a.sub(b.mul(0.5)),
      (a) => a.sigmoid(),
      (a) => a.transpose([0, 2, 1]),
      (a, b) => a.add(b.mean({ axis: 1, keepDims: true })),
      (a, b) => f.concat([a.slice(2, 1, 3), b.slice(2, 0, 1)], 2),
      (a, b) => a.stopGradient().add(b),
    ];
    const program = fc.array(fc.tuple(fc.nat(moves.length - 1), fc.nat()), { minLength: 8, maxLength: 30 });
    const agrees = (steps) => {
      const compute = (...values) => {
        for (const [move, other] of steps) values.push(moves[move](values.at(-1), values[other % values.length]));
        return values.at(-1);
      };
      return expectAgreement(backend, typesOf(range(3).map(() => [N, 3, 3])), bodyOf(compute));
    };
    await fc.assert(fc.asyncProperty(program, agrees), { seed: 1, numRuns: 10 });
  });
});
