import { conv2d } from '../graph/convolution.js';
import { randomIndices, segmentSum } from '../graph/functions.js';
import { symbolic } from '../graph/shape.js';
import { type ConformanceCase, type FrozenTensorSpec, withGradients } from './case.js';

const N = symbolic('n');
const T = symbolic('t');

/** For a case that has no named size. */
const ONE_RUN = [{}];

const products: Record<string, ConformanceCase> = {
  'a layer': {
    ...withGradients({ x: [N, 21], w: [21, 75], b: [75] }, ({ x, w, b }) => x.matmul(w).add(b).tanh()),
    selfTest: true,
  },
  'a stack of transposed views': withGradients({ x: [N, T, 2, 3] }, ({ x }) => {
    const heads = x.transpose([0, 2, 1, 3]);
    return heads.matmul(heads, { transposeB: true });
  }),
  // The values are far outside f16's range, and grow along the inner axis.
  'a large product with vector loads': {
    inputs: { x: [130, 68], w: [68, 132] },
    sizes: ONE_RUN,
    selfTest: true,
    body({ x, w }, trace) {
      const growing = x.mul(trace.iota(68).cast('float32').add(1)).mul(1e-14);
      return { y: growing.matmul(w.mul(1e9)).mul(1e5) };
    },
  },
  'a large product of transposed operands': {
    inputs: { x: [36, 132], w: [129, 36] },
    sizes: ONE_RUN,
    selfTest: true,
    body: ({ x, w }) => ({ y: x.matmul(w, { transposeA: true, transposeB: true }) }),
  },
  'a stack of products with odd sides': {
    inputs: { x: [2, 67, 35], w: [2, 35, 65] },
    sizes: ONE_RUN,
    body: ({ x, w }) => ({ y: x.matmul(w) }),
  },
  'a product whose inner axis is split': {
    inputs: { x: [5, 2102], w: [7, 2102] },
    sizes: ONE_RUN,
    selfTest: true,
    body: ({ x, w }) => ({ y: x.matmul(w, { transposeB: true }) }),
  },
  'a few rows times a matrix': {
    inputs: { x: [N, 300], byRows: [71, 300], byColumns: [300, 36] },
    sizes: [{ n: 3 }],
    selfTest: true,
    body: ({ x, byRows, byColumns }) => ({
      alongRows: x.matmul(byRows, { transposeB: true }),
      alongColumns: x.matmul(byColumns),
    }),
  },
  'one row times a matrix with odd sides': {
    ...withGradients({ x: [N, 67], w: [67, 37] }, ({ x, w }) => x.matmul(w)),
    sizes: [{ n: 1 }],
  },
};

/** Both products of an adapted layer, and a gather. `rows` chooses between matrix-vector and tiled kernels. */
const frozenTable = (encoding: FrozenTensorSpec['encoding'], rows: number[]): ConformanceCase => ({
  inputs: { x: [N, 96], gradient: [N, 67] },
  frozen: { table: { shape: [67, 96], encoding } },
  sizes: rows.map((n) => ({ n })),
  body({ x, gradient }, trace) {
    const table = trace.variable('table');
    return {
      forward: x.matmul(table, { transposeB: true }),
      backward: gradient.matmul(table),
      rows: table.gather(trace.literal([66, 0, 31], [3], 'int32')),
    };
  },
});

const frozenWeights: Record<string, ConformanceCase> = {
  'a float16 table': frozenTable('float16', [1]),
  'a bfloat16 table': frozenTable('bfloat16', [19]),
  'an int8 table': frozenTable('int8', [2]),
  'an int4 table': frozenTable('int4', [1, 19]),
  'an int4 table that fills the largest tile': {
    inputs: { x: [130, 64] },
    frozen: { table: { shape: [131, 64], encoding: 'int4' } },
    sizes: ONE_RUN,
    body: ({ x }, trace) => ({ y: x.matmul(trace.variable('table'), { transposeB: true }) }),
  },
  'every encoding, read element by element': {
    frozen: {
      float16: { shape: [6, 1], encoding: 'float16' },
      bfloat16: { shape: [6, 1], encoding: 'bfloat16' },
      int8: { shape: [6, 32], encoding: 'int8' },
      int4: { shape: [6, 32], encoding: 'int4' },
    },
    sizes: ONE_RUN,
    selfTest: true,
    body: (_, trace) => ({
      sum: Object.keys(trace.variables)
        .map((name) => trace.variable(name))
        .reduce((a, b) => a.add(b)),
    }),
  },
};

const convolutions: Record<string, ConformanceCase> = {
  'a strided, padded convolution': {
    ...withGradients({ x: [N, 5, 6, 7], w: [6, 5, 3, 3] }, ({ x, w }) => conv2d(x, w, { stride: 2, padding: 1 })),
    sizes: [{ n: 3 }],
    selfTest: true,
  },
  'a convolution that fills the largest tile': {
    inputs: { x: [2, 3, 9, 9], w: [130, 3, 3, 3] },
    sizes: ONE_RUN,
    body: ({ x, w }) => ({ y: conv2d(x, w, { padding: 1 }) }),
  },
  'a grouped convolution': {
    ...withGradients({ x: [N, 4, 5, 5], w: [10, 2, 2, 2] }, ({ x, w }) => conv2d(x, w, { groups: 2 })),
    sizes: [{ n: 3 }],
  },
  'a depthwise convolution': {
    ...withGradients({ x: [N, 3, 7, 5], w: [3, 1, 3, 3] }, ({ x, w }) => conv2d(x, w, { groups: 3, padding: 1 })),
    sizes: [{ n: 3 }],
  },
};

/** The result has three more rows than the indices reach. */
const scatter = (usedRows: number): ConformanceCase => ({
  inputs: { values: [N, 11] },
  body: ({ values }, trace) => ({
    sums: segmentSum(values, randomIndices([N], usedRows, trace.constant(1, 'int32')), usedRows + 3),
  }),
});

const reductions: Record<string, ConformanceCase> = {
  // Rounding makes ties, of which argmax must take the first.
  'reductions of long rows': {
    inputs: { x: [N, 601] },
    sizes: [{ n: 3 }],
    selfTest: true,
    body: ({ x }) => ({ sum: x.sum({ axis: 1 }), argmax: x.floor().argmax(), logSoftmax: x.logSoftmax() }),
  },
  'reductions of long columns': {
    inputs: { x: [131, 11] },
    sizes: ONE_RUN,
    body: ({ x }) => ({ sum: x.sum({ axis: 0 }), max: x.sub(9).max({ axis: 0 }), argmax: x.floor().argmax(0) }),
  },
  'reductions that take two kernels': {
    inputs: { x: [70001] },
    sizes: ONE_RUN,
    body: ({ x }) => ({ sum: x.abs().sum(), max: x.max() }),
  },
  'a scatter': { ...scatter(5), sizes: [{ n: 50 }], selfTest: true },
  'a scatter whose sorted runs are merged': { ...scatter(1024), sizes: [{ n: 2101 }, { n: 1025 }] },
};

/** Products, convolutions and reductions, with sides that leave part of a tile over. */
export const productCases = { ...products, ...frozenWeights, ...convolutions, ...reductions };
