import * as convolution from '../../kernels/graph/convolution.js';
import * as ops from '../../kernels/graph/functions.js';
import { multiplyDims } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { range } from '../../shared/math.js';
import type { Role } from '../../shared/tensor/tensor.js';
import { type Layer, type ParameterSpec, type ParameterSpecs, sequential } from './layer.js';

export const constantParameter = (shape: number[], value: number, role: Role): ParameterSpec => ({
  dtype: 'float32',
  shape,
  role,
  initial: () => value,
});

/** A weight and a bias, both uniform in ±1/sqrt(fan-in): PyTorch's default. */
function affineParameters(shape: number[], bias: boolean, outputs = shape[0]): ParameterSpecs {
  const bound = 1 / Math.sqrt(shape.slice(1).reduce((a, b) => a * b));
  const weight: ParameterSpec = {
    dtype: 'float32',
    shape,
    role: 'trainable',
    initial: (random) => (2 * random.uniform() - 1) * bound,
  };
  return bias ? { weight, bias: { ...weight, shape: [outputs] } } : { weight };
}

export const linear = (inputs: number, outputs: number, { bias = true } = {}): Layer => ({
  tensors: affineParameters([outputs, inputs], bias),
  forward(x, pass) {
    const y = x.matmul(pass.get('weight'), { transposeB: true });
    return bias ? y.add(pass.get('bias')) : y;
  },
});

function channelsPerGroup(channels: number, groups: number): number {
  if (channels % groups !== 0) throw new RangeError(`${channels} channels do not divide into ${groups} groups`);
  return channels / groups;
}

export const conv2d = (
  inputs: number,
  outputs: number,
  size: number,
  { stride = 1, padding = 0, groups = 1, bias = true, fastMath = false } = {},
): Layer => ({
  tensors: affineParameters([outputs, channelsPerGroup(inputs, groups), size, size], bias),
  forward(x, pass) {
    const y = convolution.conv2d(x, pass.get('weight'), { stride, padding, groups, fastMath });
    return bias ? y.add(pass.get('bias').reshape([outputs, 1, 1])) : y;
  },
});

export const convTranspose2d = (
  inputs: number,
  outputs: number,
  size: number,
  { stride = 1, padding = 0, outputPadding = 0, groups = 1, bias = true } = {},
): Layer => ({
  tensors: affineParameters([inputs, channelsPerGroup(outputs, groups), size, size], bias, outputs),
  forward(x, pass) {
    const y = convolution.convTranspose2d(x, pass.get('weight'), { stride, padding, outputPadding, groups });
    return bias ? y.add(pass.get('bias').reshape([outputs, 1, 1])) : y;
  },
});

/** Maps int32 ids of any shape to vectors. */
export const embedding = (rows: number, width: number, { deviation = 1 } = {}): Layer => ({
  tensors: {
    weight: {
      dtype: 'float32',
      shape: [rows, width],
      role: 'trainable',
      initial: (random) => deviation * random.normal(),
    },
  },
  forward: (ids, pass) => pass.get('weight').gather(ids),
});

/** Normalises axis 1 of `[batch, channels, ...]`, as PyTorch's BatchNorm1d and BatchNorm2d do. A frozen one uses its running statistics in training too. */
export const batchNorm = (channels: number, { momentum = 0.1, epsilon = 1e-5 } = {}): Layer => ({
  tensors: {
    weight: constantParameter([channels], 1, 'trainable'),
    bias: constantParameter([channels], 0, 'trainable'),
    running_mean: constantParameter([channels], 0, 'statistic'),
    running_var: constantParameter([channels], 1, 'statistic'),
    num_batches_tracked: { dtype: 'int32', shape: [], role: 'counter', initial: () => 0 },
  },
  forward(x, pass) {
    const perChannel = (name: string) => pass.get(name).reshape(x.shape.map((_, axis) => (axis === 1 ? channels : 1)));
    const normalise = (mean: Tensor, variance: Tensor) =>
      x
        .sub(mean)
        .mul(perChannel('weight').div(variance.add(epsilon).sqrt()))
        .add(perChannel('bias'));
    if (!pass.seed || pass.isFrozen('running_mean'))
      return normalise(perChannel('running_mean'), perChannel('running_var'));

    const reduction = { axis: range(x.rank).toSpliced(1, 1), keepDims: true };
    const mean = x.mean(reduction);
    const variance = x.variance(reduction);
    // PyTorch refuses a batch of one value. A client's last batch may be one, so it counts with a variance of 0.
    const count = pass.trace.length(multiplyDims(x.shape.toSpliced(1, 1)));
    const unbiased = variance.mul(count.div(count.sub(1).maximum(1)));
    const updateRunningStatistic = (name: string, value: Tensor) => {
      const decayed = pass.get(name).mul(1 - momentum);
      pass.set(name, decayed.add(value.reshape([channels]).mul(momentum)));
    };
    updateRunningStatistic('running_mean', mean);
    updateRunningStatistic('running_var', unbiased);
    pass.set('num_batches_tracked', pass.get('num_batches_tracked').add(1));
    return normalise(mean, variance);
  },
});

/** Normalises the last axis, as PyTorch's LayerNorm does. Language models use `reciprocalLayerNorm`, which rounds differently. */
export const layerNorm = (width: number, { epsilon = 1e-5 } = {}): Layer => ({
  tensors: { weight: constantParameter([width], 1, 'trainable'), bias: constantParameter([width], 0, 'trainable') },
  forward: (x, pass) => ops.standardize(x, -1, epsilon).mul(pass.get('weight')).add(pass.get('bias')),
});

export const dropout = (rate: number): Layer => ({
  tensors: {},
  forward: (x, { seed }) => (seed ? ops.dropout(x, rate, seed) : x),
});

export const relu = (x: Tensor): Tensor => x.relu();

export const maxPool = (size: number) => (x: Tensor) => convolution.maxPool2d(x, size);

export const avgPool = (size: number) => (x: Tensor) => convolution.avgPool2d(x, size);

/** [batch, ...] to [batch, rest] */
export const flatten = (x: Tensor): Tensor => x.reshape([x.shape[0], -1]);

/** Two linear layers with an activation between them. `names` are the prefixes of their tensors. */
export function mlp(
  inputs: number,
  hidden: number,
  outputs: number,
  {
    activation = relu,
    names = ['fc1', 'fc2'],
  }: { activation?(x: Tensor): Tensor; names?: readonly [string, string] } = {},
): Layer {
  return sequential({ [names[0]]: linear(inputs, hidden), activation, [names[1]]: linear(hidden, outputs) });
}
