import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { avgPool2d, conv2d, maxPool2d } from '../graph/convolution.js';
import * as f from '../graph/functions.js';
import { type Shape, symbolic } from '../graph/shape.js';
import type { Tensor } from '../graph/tensor.js';
import { type ConformanceCase, SINE_TOLERANCE, withGradients } from './case.js';

const N = symbolic('n');
const T = symbolic('t');
const positive = (x: Tensor) => x.square().add(0.5);
/** Integers in [0, limit), with repeats. */
const ids = (x: Tensor, limit: number) =>
  x
    .sigmoid()
    .mul(limit)
    .floor()
    .minimum(limit - 1)
    .cast('int32');
const seed = (x: Tensor) => x.trace.constant(-12345, 'int32');

/** Each case is the shapes of its inputs and a function of them. */
const ops: Record<string, [shapes: Shape[], compute: (...inputs: Tensor[]) => Tensor]> = {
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

/** Drivers differ most in their built-in functions. The cases of products and fused ops cover the other kernels. */
const SELF_TEST = ['tanh and sigmoid', 'random draws', 'overlapping maxPool'];

/** A normal draw takes a cosine. */
const WITH_SINES = ['sin and cos', 'random draws'];

/** Every operation with its gradient, on small tensors. One compiled step runs on sizes that shrink and then grow. */
export const opCases: Record<string, ConformanceCase> = mapValues(ops, ([shapes, compute], name) => ({
  ...withGradients(Object.fromEntries(shapes.map((shape, i) => [`x${i}`, shape])), (inputs) =>
    compute(...Object.values(inputs)),
  ),
  sizes: [
    { n: 3, t: 2 },
    { n: 1, t: 1 },
    { n: 5, t: 3 },
  ],
  tolerance: WITH_SINES.includes(name) ? SINE_TOLERANCE : undefined,
  selfTest: SELF_TEST.includes(name),
}));
