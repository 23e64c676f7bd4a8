import { dropout, standardize } from '../../../kernels/graph/functions.js';
import { broadcastShapes, product } from '../../../kernels/graph/shape.js';
import type { Reduction, Tensor } from '../../../kernels/graph/tensor.js';
import { range } from '../../../shared/records.js';
import { dimsOf, numbersOf } from '../known.js';
import { counterBeside } from '../state.js';
import type { Call, Operator, Operators } from './call.js';
import { perChannel } from './windows.js';

/** NumPy's matmul. A transposed right side is read in place. */
function multiply(a: Tensor, b: Tensor): Tensor {
  if (b.rank === 1) return multiply(a, b.reshape([-1, 1])).reshape(a.shape.slice(0, -1));
  if (a.rank === 1) return multiply(a.reshape([1, -1]), b).reshape(b.shape.toSpliced(-2, 1));
  const transposeB =
    b.op.kind === 'transpose' && String(b.op.order) === String([...range(b.rank - 2), b.rank - 1, b.rank - 2]);
  const right = transposeB ? b.args[0] : b;
  if (right.rank === 2) return a.matmul(right, { transposeB });
  const leading = broadcastShapes(a.shape.slice(0, -2), b.shape.slice(0, -2));
  const stacked = (x: Tensor) => x.broadcastTo([...leading, ...x.shape.slice(-2)]);
  return stacked(a).matmul(stacked(right), { transposeB });
}

const reduction =
  (f: (x: Tensor, over: Reduction) => Tensor): Operator =>
  ([x, axes], call) => {
    const given = call.list('axes', axes);
    const axis = given.length > 0 || call.number('noop_with_empty_axes', 0) ? given : range(x.rank);
    return f(x.cast('float32'), { axis, keepDims: call.number('keepdims', 1) !== 0 }).cast(x.dtype);
  };

function logSoftmax(x: Tensor, call: Call): Tensor {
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

const epsilonOf = (call: Call) => call.number('epsilon', 1e-5);

/** The pass decides which statistics are used, since the dynamo exporter writes training_mode=0 in either mode. */
const batchNormalization: Operator = ([x, scale, bias, runningMean, runningVariance], call) => {
  const { pass, updates } = call.scope;
  const [meanName, varianceName] = [runningMean, runningVariance].map(({ op }) =>
    op.kind === 'variable' ? op.name : '',
  );
  const normalise = (mean: Tensor, variance: Tensor) =>
    x
      .sub(perChannel(mean, x))
      .mul(perChannel(scale.div(variance.add(epsilonOf(call)).sqrt()), x))
      .add(perChannel(bias, x));
  const tracks = meanName && varianceName;
  if (!(tracks ? pass.seed : call.number('training_mode', 0))) return normalise(runningMean, runningVariance);

  const over = { axis: range(x.rank).toSpliced(1, 1) };
  const mean = x.mean(over);
  const variance = x.variance(over);
  if (!tracks) return normalise(mean, variance);
  const update = (name: string, f: (old: Tensor) => Tensor) =>
    updates.set(name, f(updates.get(name) ?? pass.get(name)));
  // ONNX's momentum is the share that is kept. The variance is PyTorch's unbiased one, and 0 for a single value.
  const [kept, count] = [call.number('momentum', 0.9), x.trace.length(product(x.shape.toSpliced(1, 1)))];
  const unbiased = variance.mul(count.div(count.sub(1).maximum(1)));
  update(meanName, (old) => old.mul(kept).add(mean.mul(1 - kept)));
  update(varianceName, (old) => old.mul(kept).add(unbiased.mul(1 - kept)));
  const counter = counterBeside(meanName);
  if (counter) update(counter, (old) => old.add(1));
  return normalise(mean, variance);
};

export const layers: Operators = {
  BatchNormalization: batchNormalization,
  Dropout: ([x, ratio], call) => {
    const { seed } = call.scope.pass;
    const rate = ratio ? numbersOf(ratio)[0] : call.number('ratio', 0.5);
    if (!(rate >= 0 && rate < 1)) throw new RangeError(`its rate must be at least 0 and below 1, not ${rate}`);
    return seed ? dropout(x, rate, seed) : x;
  },
  Gemm: ([a, b, c], call) => {
    const sides = { transposeA: call.number('transA', 0) !== 0, transposeB: call.number('transB', 0) !== 0 };
    const y = a.matmul(b, sides).mul(call.number('alpha', 1));
    return c ? y.add(c.mul(call.number('beta', 1))) : y;
  },
  InstanceNormalization: ([x, scale, bias], call) =>
    standardize(x, range(x.rank).slice(2), epsilonOf(call)).mul(perChannel(scale, x)).add(perChannel(bias, x)),
  LayerNormalization: ([x, scale, bias], call) => {
    const y = standardize(x, range(x.rank).slice(x.axis(call.number('axis', -1))), epsilonOf(call)).mul(scale);
    return bias ? y.add(bias) : y;
  },
  LogSoftmax: ([x], call) => logSoftmax(x, call),
  MatMul: ([a, b]) => multiply(a, b),
  ReduceL2: reduction((x, over) => {
    // The root has no gradient at 0, where PyTorch takes 0.
    const squares = x.square().sum(over);
    return squares.add(squares.equal(0)).sqrt().mul(squares.greater(0));
  }),
  ReduceLogSumExp: reduction((x, over) => {
    const largest = x.max({ ...over, keepDims: true }).stopGradient();
    const sums = x.sub(largest).exp().sum(over);
    return sums.log().add(largest.reshape(sums.shape));
  }),
  ReduceMax: reduction((x, over) => x.max(over)),
  ReduceMean: reduction((x, over) => x.mean(over)),
  ReduceMin: reduction((x, over) => x.min(over)),
  ReduceProd: reduction((x, over) => {
    if (x.rank !== 1) throw new RangeError('it is supported for shapes only');
    return x.trace.length(product(dimsOf(x))).reshape(over.keepDims ? [1] : []);
  }),
  ReduceSum: reduction((x, over) => x.sum(over)),
  Softmax: ([x], call) => logSoftmax(x, call).exp(),
};
