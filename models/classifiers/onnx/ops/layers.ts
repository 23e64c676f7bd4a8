import { dropout, standardize } from '../../../../kernels/graph/functions.js';
import { broadcastShapes, multiplyDims } from '../../../../kernels/graph/shape.js';
import type { ReductionOptions, Tensor } from '../../../../kernels/graph/tensor.js';
import { range } from '../../../../shared/math.js';
import { requireConstantDims, requireConstantNumbers } from '../constant-folding.js';
import { batchCounterName } from '../state-dict.js';
import { perChannel } from './conv-pool.js';
import type { Operator, OperatorCall, Operators } from './operator-call.js';
import { axisLength, pad } from './shapes.js';

/** NumPy's matmul. A transposed right side is read in place. */
function broadcastMatmul(a: Tensor, b: Tensor): Tensor {
  if (b.rank === 1) return broadcastMatmul(a, b.reshape([-1, 1])).reshape(a.shape.slice(0, -1));
  if (a.rank === 1) return broadcastMatmul(a.reshape([1, -1]), b).reshape(b.shape.toSpliced(-2, 1));
  const transposeB =
    b.op.kind === 'transpose' && String(b.op.order) === String([...range(b.rank - 2), b.rank - 1, b.rank - 2]);
  const right = transposeB ? b.args[0] : b;
  if (right.rank === 2) return a.matmul(right, { transposeB });
  const leading = broadcastShapes(a.shape.slice(0, -2), b.shape.slice(0, -2));
  const stacked = (x: Tensor) => x.broadcastTo([...leading, ...x.shape.slice(-2)]);
  return stacked(a).matmul(stacked(right), { transposeB });
}

const reduction =
  (f: (x: Tensor, reduceOptions: ReductionOptions) => Tensor): Operator =>
  ([x, axes], call) => {
    const requestedAxes = call.list('axes', axes);
    const axis = requestedAxes.length > 0 || call.number('noop_with_empty_axes', 0) ? requestedAxes : range(x.rank);
    return f(x.cast('float32'), { axis, keepDims: call.number('keepdims', 1) !== 0 }).cast(x.dtype);
  };

function logSoftmax(x: Tensor, call: OperatorCall): Tensor {
  // Before opset 13 it spans all the axes from this one on.
  const flattens = call.scope.opset < 13;
  const axis = x.axis(call.number('axis', flattens ? 1 : -1));
  if (axis === x.rank - 1) return x.logSoftmax();
  if (flattens)
    return x
      .reshape([...x.shape.slice(0, axis), -1])
      .logSoftmax()
      .reshape(x.shape);
  const swap = range(x.rank)
    .with(axis, x.rank - 1)
    .with(-1, axis);
  return x.transpose(swap).logSoftmax().transpose(swap);
}

const readEpsilon = (call: OperatorCall) => call.number('epsilon', 1e-5);

/** The pass decides which statistics are used, since the dynamo exporter writes training_mode=0 in either mode. */
const batchNormalization: Operator = ([x, scale, bias, runningMean, runningVariance], call) => {
  const { pass, updates } = call.scope;
  const [meanName, varianceName] = [runningMean, runningVariance].map(({ op }) =>
    op.kind === 'variable' ? op.name : '',
  );
  const normalise = (mean: Tensor, variance: Tensor) =>
    x
      .sub(perChannel(mean, x))
      .mul(perChannel(scale.div(variance.add(readEpsilon(call)).sqrt()), x))
      .add(perChannel(bias, x));
  const tracksStatistics = meanName && varianceName;
  const usesBatch = tracksStatistics ? pass.seed && !pass.isFrozen(meanName) : call.number('training_mode', 0);
  if (!usesBatch) return normalise(runningMean, runningVariance);

  const reduceOptions = { axis: range(x.rank).toSpliced(1, 1) };
  const mean = x.mean(reduceOptions);
  const variance = x.variance(reduceOptions);
  if (!tracksStatistics) return normalise(mean, variance);
  const update = (name: string, f: (old: Tensor) => Tensor) =>
    updates.set(name, f(updates.get(name) ?? pass.get(name)));
  // ONNX's momentum is the fraction of the old value that is kept. The variance is PyTorch's unbiased one, and 0 for a
  // single value.
  const momentum = call.number('momentum', 0.9);
  const count = x.trace.length(multiplyDims(x.shape.toSpliced(1, 1)));
  const unbiased = variance.mul(count.div(count.sub(1).maximum(1)));
  update(meanName, (old) => old.mul(momentum).add(mean.mul(1 - momentum)));
  update(varianceName, (old) => old.mul(momentum).add(unbiased.mul(1 - momentum)));
  const counter = batchCounterName(meanName);
  if (counter) update(counter, (old) => old.add(1));
  return normalise(mean, variance);
};

const groupNormalization: Operator = ([x, scale, bias], call) => {
  const grouped = x.reshape([x.shape[0], call.number('num_groups'), -1]);
  // Before opset 21 the scale and the bias are for each group, and from then on for each channel.
  const standardized = standardize(grouped, 2, readEpsilon(call)).reshape([x.shape[0], scale.shape[0], -1]);
  return standardized.mul(perChannel(scale, standardized)).add(perChannel(bias, standardized)).reshape(x.shape);
};

/** Each pass adds the sums from twice as far back, so n values take log2(n) passes. */
const cumulativeSum: Operator = ([x, axisInput], call) => {
  const axis = x.axis(requireConstantNumbers(axisInput)[0]);
  const length = axisLength(x, axis);
  const direction = call.number('reverse', 0) ? -1 : 1;
  const shift = (y: Tensor, distance: number) =>
    distance < length ? pad(y, axis, direction * distance, -direction * distance) : y.mul(0);
  let sums = call.number('exclusive', 0) ? shift(x, 1) : x;
  for (let distance = 1; distance < length; distance *= 2) sums = sums.add(shift(sums, distance));
  return sums;
};

/** The axes that a norm spans: the one that it names, and all after it. */
const trailingAxes = (x: Tensor, call: OperatorCall) => range(x.rank).slice(x.axis(call.number('axis', -1)));

export const layerOperators: Operators = {
  ArgMax: ([x], call) => {
    if (call.number('select_last_index', 0)) throw new RangeError('select_last_index is not supported');
    const axis = x.axis(call.number('axis', 0));
    const positions = x.cast('float32').argmax(axis);
    return call.number('keepdims', 1) ? positions.reshape(x.shape.with(axis, 1)) : positions;
  },
  BatchNormalization: batchNormalization,
  CumSum: cumulativeSum,
  Dropout: ([x, ratio], call) => {
    const { seed } = call.scope.pass;
    const rate = ratio ? requireConstantNumbers(ratio)[0] : call.number('ratio', 0.5);
    if (!(rate >= 0 && rate < 1)) throw new RangeError(`its rate must be at least 0 and below 1, not ${rate}`);
    return seed ? dropout(x, rate, seed) : x;
  },
  Gemm: ([a, b, c], call) => {
    const sides = { transposeA: call.number('transA', 0) !== 0, transposeB: call.number('transB', 0) !== 0 };
    const y = a.matmul(b, sides).mul(call.number('alpha', 1));
    return c ? y.add(c.mul(call.number('beta', 1))) : y;
  },
  GroupNormalization: groupNormalization,
  InstanceNormalization: ([x, scale, bias], call) =>
    standardize(x, range(x.rank).slice(2), readEpsilon(call)).mul(perChannel(scale, x)).add(perChannel(bias, x)),
  LayerNormalization: ([x, scale, bias], call) => {
    const y = standardize(x, trailingAxes(x, call), readEpsilon(call)).mul(scale);
    return bias ? y.add(bias) : y;
  },
  LogSoftmax: ([x], call) => logSoftmax(x, call),
  MatMul: ([a, b]) => broadcastMatmul(a, b),
  ReduceL2: reduction((x, reduceOptions) => {
    // The root has no gradient at 0, where PyTorch takes 0.
    const squares = x.square().sum(reduceOptions);
    return squares.add(squares.equal(0)).sqrt().mul(squares.greater(0));
  }),
  ReduceLogSumExp: reduction((x, reduceOptions) => {
    const largest = x.max({ ...reduceOptions, keepDims: true }).stopGradient();
    const sums = x.sub(largest).exp().sum(reduceOptions);
    return sums.log().add(largest.reshape(sums.shape));
  }),
  ReduceMax: reduction((x, reduceOptions) => x.max(reduceOptions)),
  ReduceMean: reduction((x, reduceOptions) => x.mean(reduceOptions)),
  ReduceMin: reduction((x, reduceOptions) => x.min(reduceOptions)),
  ReduceProd: reduction((x, reduceOptions) => {
    if (x.rank !== 1) throw new RangeError('it is supported for shapes only');
    return x.trace.length(multiplyDims(requireConstantDims(x))).reshape(reduceOptions.keepDims ? [1] : []);
  }),
  ReduceSum: reduction((x, reduceOptions) => x.sum(reduceOptions)),
  RMSNormalization: ([x, scale], call) => {
    const meanSquare = x.square().mean({ axis: trailingAxes(x, call), keepDims: true });
    return x.div(meanSquare.add(readEpsilon(call)).sqrt()).mul(scale);
  },
  Softmax: ([x], call) => logSoftmax(x, call).exp(),
};
