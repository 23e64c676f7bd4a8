import { maskedAttention, swapHeadsAndTime } from '../graph/attention.js';
import { gradients } from '../graph/autodiff.js';
import { attendToIndexedCache } from '../graph/cached-attention.js';
import { concat, crossEntropy, logSumExp, oneHot, silu, standardize } from '../graph/functions.js';
import { normalize } from '../graph/normalization.js';
import { GREEDY, sampleRows } from '../graph/sampling.js';
import { type Dim, requireFixedDim, type Shape, symbolic } from '../graph/shape.js';
import type { Tensor } from '../graph/tensor.js';
import type { Traced } from '../graph/trace.js';
import { type ConformanceCase, SINE_TOLERANCE, withGradients } from './case.js';

const N = symbolic('n');
const T = symbolic('t');

/** Integers from 0 to `limit` - 1, from normal values. */
const toIndices = (x: Tensor, limit: number) =>
  x
    .mul(1.7)
    .sigmoid()
    .mul(limit)
    .cast('int32')
    .minimum(limit - 1);

const rmsNormalize = (x: Tensor) => normalize(x, { centered: false, epsilon: 1e-5 });

/** In the layout in which a decoder has them: [batch, time, heads, width]. */
const attentionInputs = (time: Dim, heads: number, keyValueHeads: number, width: number): Record<string, Shape> => ({
  queries: [N, time, heads, width],
  keys: [N, time, keyValueHeads, width],
  values: [N, time, keyValueHeads, width],
});

function toOperands({ queries, keys, values }: Traced): [Tensor, Tensor, Tensor] {
  const scaled = queries.mul(requireFixedDim(queries.shape[3], 'A head') ** -0.5);
  return [swapHeadsAndTime(scaled), swapHeadsAndTime(keys), swapHeadsAndTime(values)];
}

/** Attention in a prefix tree: a prompt of 3 tokens, and branches of up to 7. */
function attendInTree(inputs: Traced, windowSize?: number): Tensor {
  const { trace, shape } = inputs.queries;
  const index = trace.iota(shape[1]).cast('float32');
  const branchStart = index.sub(2.5).div(7).floor().mul(7).add(3);
  const isPrompt = trace.constant(3).greater(index);
  const [ends, positions] = [
    trace.length(shape[1]).where(isPrompt, branchStart.add(7)),
    index.where(isPrompt, index.sub(branchStart).add(3)),
  ].map((each) => each.cast('int32').broadcastTo(shape.slice(0, 2)));
  const window = windowSize === undefined ? undefined : { size: windowSize, positions };
  return swapHeadsAndTime(maskedAttention(...toOperands(inputs), { ends, causal: true, window }));
}

/** The gradient of the gradient's squared norm, as gradient inversion and gradient penalties need. */
const withSecondDerivatives = (inputs: Record<string, Shape>, compute: (given: Traced) => Tensor): ConformanceCase => ({
  inputs,
  sizes: [{ n: 2, t: 5 }],
  tolerance: SINE_TOLERANCE,
  body(given) {
    const first = Object.values(gradients(compute(given).sin().sum(), given));
    return gradients(
      first.map((gradient) => gradient.square().sum()).reduce((a, b) => a.add(b)),
      given,
    );
  },
});

/** The rows have 0, 37, 74, ... tokens in the cache. Its 5 entries are fewer than the slots, so rows share them. */
const cachedAttentionCase = (width: number, windowSize?: number): ConformanceCase => ({
  inputs: {
    ...attentionInputs(T, 4, 2, width),
    table: [N, 80],
    cachedKeys: [5, 2 * width],
    cachedValues: [5, 2 * width],
  },
  sizes: [
    { n: 3, t: 1 },
    { n: 2, t: 19 },
  ],
  body(inputs, trace) {
    const { cachedKeys: keys, cachedValues: values, table } = inputs;
    const cache = { keys, values, entries: toIndices(table, 5), lengths: trace.iota(N).mul(37) };
    return { value: swapHeadsAndTime(attendToIndexedCache(...toOperands(inputs), cache, windowSize)) };
  },
});

/** More than two of the kernel's chunks. */
const CLASSES = { blocks: 50, each: 43 };

/** What `sampleRows` must give. The distribution function is summed within blocks of classes, and then over the blocks. */
function composeDraws(logits: Tensor, rows: Tensor, uniforms: Tensor): Tensor {
  const { trace } = logits;
  const isBefore = (length: number) =>
    trace
      .iota(length)
      .greater(trace.iota(length).reshape([-1, 1]))
      .cast('float32');
  const logProbs = logits.logSoftmax().gather(rows);
  const blocks = logProbs.exp().reshape([-1, CLASSES.blocks, CLASSES.each]);
  const earlierBlocks = blocks.sum({ axis: 2 }).matmul(isBefore(CLASSES.blocks)).reshape([-1, CLASSES.blocks, 1]);
  const cumulative = blocks
    .add(blocks.matmul(isBefore(CLASSES.each)))
    .add(earlierBlocks)
    .reshape(logProbs.shape);
  const sampled = uniforms.reshape([-1, 1]).greater(cumulative).sum({ axis: 1 }).cast('int32');
  const drawn = logProbs.argmax().where(uniforms.equal(GREEDY), sampled);
  const fields = [
    drawn.cast('float32'),
    logProbs.mul(oneHot(drawn, logits.shape[1])).sum({ axis: 1 }),
    logProbs.exp().mul(logProbs).sum({ axis: 1 }).neg(),
  ];
  return concat(
    fields.map((field) => field.reshape([-1, 1])),
    1,
  );
}

const rowCase = (width: number): ConformanceCase => ({
  ...withGradients({ x: [N, width], weight: [width] }, ({ x, weight }) => {
    const normalized = standardize(x.add(30), -1, 1e-5).mul(weight).add(rmsNormalize(x));
    // The first label is no class.
    const labels = x.trace.iota(N).sub(1);
    return crossEntropy(normalized, labels).add(logSumExp(normalized.mul(20)).reshape([N]).div(20));
  }),
  sizes: [{ n: 3 }],
});

/** The operations that a back end may fuse, and kernels that share a dispatch. The reference composes all from primitives. */
export const fusedCases: Record<string, ConformanceCase> = {
  'grouped attention in a prefix tree with a window': {
    ...withGradients(attentionInputs(T, 2, 1, 40), (inputs) => attendInTree(inputs, 5)),
    sizes: [{ n: 2, t: 37 }],
    selfTest: true,
  },
  'attention with narrow heads of odd width': {
    ...withGradients(attentionInputs(T, 3, 3, 5), attendInTree),
    sizes: [
      { n: 2, t: 70 },
      { n: 1, t: 1 },
    ],
  },
  'attention with wide heads, for the gradient of the values alone': {
    inputs: attentionInputs(T, 1, 1, 68),
    sizes: [{ n: 1, t: 11 }],
    body: (inputs) => gradients(attendInTree(inputs).square().sum(), { values: inputs.values }),
  },
  'attention to padded keys, of which the first row has none': {
    ...withGradients({ ...attentionInputs(21, 2, 2, 8), queries: [N, T, 2, 8] }, (inputs) => {
      const { trace } = inputs.queries;
      const isReal = trace.iota(N).mul(9).reshape([N, 1]).greater(trace.iota(21));
      const ends = trace.length(T).cast('int32').where(isReal, 0);
      return maskedAttention(...toOperands(inputs), { ends, causal: false });
    }),
    sizes: [{ n: 4, t: 3 }],
  },
  'attention to an indexed cache': { ...cachedAttentionCase(40), selfTest: true },
  'attention to an indexed cache with a window': cachedAttentionCase(6, 9),
  'norms and losses of short rows': rowCase(7),
  'norms and losses of rows that a workgroup shares': { ...rowCase(150), selfTest: true },
  'norms and losses of very long rows': rowCase(4100),
  'second derivatives of attention': withSecondDerivatives({ x: [N, T, 2, 4] }, ({ x }) =>
    attendInTree({ queries: x, keys: x, values: x.tanh() }, 3),
  ),
  'second derivatives of norms and losses': withSecondDerivatives({ x: [N, 6] }, ({ x }) =>
    crossEntropy(standardize(x, -1, 1e-5).add(rmsNormalize(x)).add(logSumExp(x).mul(x)), x.trace.iota(N)),
  ),
  sampling: {
    inputs: { logits: [3, CLASSES.blocks * CLASSES.each], noise: [N] },
    sizes: [{ n: 12 }],
    selfTest: true,
    body({ logits, noise }, trace) {
      const uniforms = noise.mul(1.7).sigmoid().where(trace.iota(N).greater(1), GREEDY);
      const draw = trace.fuses('sample') ? sampleRows : composeDraws;
      const draws = draw(logits.mul(3), toIndices(noise, 3), uniforms);
      // Apart, since the tolerance is relative to a tensor's largest value.
      return { classes: draws.slice(1, 0, 1), logProbsAndEntropies: draws.slice(1, 1, 3) };
    },
  },
  'a gated layer on one token, whose norm and gate are prologues': {
    inputs: { x: [N, 96], weight: [96], gate: [130, 96], up: [130, 96], down: [96, 130] },
    sizes: [{ n: 1 }],
    selfTest: true,
    body({ x, weight, gate, up, down }) {
      const project = (input: Tensor, matrix: Tensor) => input.matmul(matrix, { transposeB: true });
      const normalized = rmsNormalize(x).mul(weight);
      return { value: x.add(project(silu(project(normalized, gate)).mul(project(normalized, up)), down)) };
    },
  },
  'updates of several tensors in shared dispatches': {
    inputs: { a: [70, 3], b: [5] },
    variables: { meanA: [70, 3], weightA: [70, 3], meanB: [5], weightB: [5] },
    selfTest: true,
    body({ a, b }, trace) {
      for (const [name, gradient] of Object.entries({ A: a, B: b })) {
        const mean = trace.variable(`mean${name}`).mul(0.9).add(gradient);
        trace.assign(`mean${name}`, mean);
        trace.assign(`weight${name}`, trace.variable(`weight${name}`).sub(mean.div(gradient.abs().add(1))));
      }
    },
  },
  // As imported models write it. A compiler that multiplied it out would lose the scores.
  'a mask that is added to the scores': {
    inputs: { scores: [N, 7], mask: [N, 7] },
    selfTest: true,
    body({ scores, mask }) {
      const isVisible = mask.greater(-1).cast('float32');
      return { weights: scores.add(isVisible.neg().add(1).mul(-1e30)).logSoftmax().exp() };
    },
  },
  'NaN among the inputs': {
    inputs: { x: [N] },
    mapInput: (value) => (value > 0.5 ? Number.NaN : value),
    body: ({ x }) => ({
      relu: x.relu(),
      bounded: x.maximum(0).minimum(2).tanh().sigmoid().sign(),
      isNumber: x.equal(x),
    }),
  },
  'large angles': {
    inputs: { x: [N] },
    tolerance: SINE_TOLERANCE,
    body(_, trace) {
      // Exact in float32, so that the reference sees the same angles.
      const angles = trace.iota(N).mul(876543).sub(5000000).cast('float32');
      return { sine: angles.sin(), cosine: angles.cos() };
    },
  },
};
