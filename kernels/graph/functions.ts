import { normalize } from './normalization.js';
import { type Dim, formatShape, type Shape, sameShape } from './shape.js';
import type { Operand, Tensor } from './tensor.js';

export { concat } from './concat.js';

/** Sums the rows of `values` [n, width] by their segment in `indices` [n], giving [rows, width]. */
export function segmentSum(values: Tensor, indices: Tensor, rows: Dim): Tensor {
  if (
    values.dtype !== 'float32' ||
    indices.dtype !== 'int32' ||
    !sameShape(values.shape.slice(0, -1), indices.shape) ||
    values.rank !== 2
  )
    throw new RangeError(
      `Cannot add up ${values.dtype}${formatShape(values.shape)} by ${indices.dtype}${formatShape(indices.shape)}`,
    );
  return values.trace.node({ kind: 'scatterAdd' }, [values, indices], {
    dtype: 'float32',
    shape: [rows, values.shape[1]],
  });
}

/** Scales to unit length along the last axis. A zero vector stays zero, and has a finite gradient. */
export const l2Normalize = (x: Tensor): Tensor =>
  x.div(x.square().sum({ axis: -1, keepDims: true }).maximum(1e-12).sqrt());

/** Makes the logits where `mask` is 0 so negative that softmax gives them no probability, unless all are masked. */
export const maskLogits = (logits: Tensor, mask: Tensor): Tensor => logits.where(mask, -1e9);

export function oneHot(indices: Tensor, classes: Dim): Tensor {
  return indices
    .reshape([...indices.shape, 1])
    .equal(indices.trace.iota(classes))
    .cast('float32');
}

/** One loss for each row: `logits` is [..., classes] and `labels` is [...]. */
export function crossEntropy(logits: Tensor, labels: Tensor): Tensor {
  const { trace } = logits;
  const rows = logits.shape.slice(0, -1);
  const targets = () => oneHot(labels, logits.shape[logits.rank - 1]);
  const isFusable = logits.dtype === 'float32' && labels.dtype === 'int32' && sameShape(labels.shape, rows);
  if (!trace.fuses('crossEntropy') || !isFusable) return logits.logSoftmax().mul(targets()).sum({ axis: -1 }).neg();
  const losses = trace.node({ kind: 'fused', name: 'crossEntropy' }, [logits, labels], {
    dtype: 'float32',
    shape: rows,
  });
  trace.customGradients.set(losses, (gradient) => {
    // A label that is no class has a loss of 0, as it has above.
    const isClass = labels.greater(-1).mul(
      trace
        .length(logits.shape[logits.rank - 1])
        .cast('int32')
        .greater(labels),
    );
    return logits
      .softmax()
      .sub(targets())
      .mul(gradient.where(isClass, 0).reshape([...rows, 1]));
  });
  return losses;
}

/** x * sigmoid(inner), with a custom derivative. `innerDerivative` is d inner / d x. */
function sigmoidGated(x: Tensor, inner: Tensor, innerDerivative: () => Operand): Tensor {
  const gate = inner.sigmoid();
  const y = x.mul(gate);
  x.trace.derivatives.set(y, { by: x, slope: () => y.sub(y.mul(gate)).mul(innerDerivative()).add(gate) });
  return y;
}

export function silu(x: Tensor): Tensor {
  if (x.trace.fuses('silu')) return x.trace.node({ kind: 'fused', name: 'silu' }, [x], x);
  return sigmoidGated(x, x, () => 1);
}

export const leakyRelu = (x: Tensor, slope = 0.01): Tensor => x.where(x.greater(0), x.mul(slope));

/** Zeroes a fraction `rate` of the values, and scales the rest so that the expectation is unchanged. */
export function dropout(x: Tensor, rate: number, seed: Tensor): Tensor {
  if (rate === 0) return x;
  const kept = x.trace.uniform(x.shape, seed).greater(rate);
  return x.mul(kept.mul(1 / (1 - rate)));
}

/** Standard normal values, by the Box-Muller transform. */
export function normal(shape: Shape, seed: Tensor): Tensor {
  const u = seed.trace.uniform(shape, seed);
  const v = seed.trace.uniform(shape, seed);
  // The angle stays within ±pi, where WGSL bounds the error of a cosine; and a driver's log(1) may be a little above 0.
  const radius = u.neg().add(1).log().mul(-2).relu().sqrt();
  const angle = v.sub(0.5).mul(2 * Math.PI);
  return radius.mul(angle.cos());
}

/** Integers in [0, limit), for a limit of up to 2^24. */
export const randomIndices = (shape: Shape, limit: number, seed: Tensor): Tensor =>
  seed.trace
    .uniform(shape, seed)
    .mul(limit)
    .minimum(limit - 1)
    .cast('int32');

/** log(1 + e^x), without overflow. */
export const softplus = (x: Tensor): Tensor => x.maximum(0).add(x.abs().neg().exp().add(1).log());

/** KL(teacher || student) for each row, from logits. */
export function klDivergence(teacher: Tensor, student: Tensor): Tensor {
  return teacher.softmax().mul(teacher.logSoftmax().sub(student.logSoftmax())).sum({ axis: -1 });
}

export const meanSquaredError = (a: Tensor, b: Tensor): Tensor => a.sub(b).square().mean();

/** GELU in its tanh form, which is GPT-2's. Written with a sigmoid, it takes fewer passes. */
export function gelu(x: Tensor): Tensor {
  const scale = 2 * Math.sqrt(2 / Math.PI);
  const factor = x
    .square()
    .mul(0.044715 * scale)
    .add(scale);
  return sigmoidGated(x, factor.mul(x), () => factor.mul(3).sub(2 * scale));
}

/** The error function, to within 1.5e-7: formula 7.1.26 of Abramowitz and Stegun. */
export function erf(x: Tensor): Tensor {
  // Not sign(x), which would make the gradient 0 at 0.
  const sign = x.greater(0).mul(2).sub(1);
  const t = x.trace.constant(1).div(x.mul(sign).mul(0.3275911).add(1));
  const tail = [-1.453152027, 1.421413741, -0.284496736, 0.254829592].reduce(
    (sum, coefficient) => sum.add(coefficient).mul(t),
    t.mul(1.061405429),
  );
  return sign.sub(sign.mul(tail).mul(x.square().neg().exp()));
}

/** GELU as it is defined, and as BERT and ViT have it: x times the normal distribution function. */
export function exactGelu(x: Tensor): Tensor {
  const distribution = erf(x.mul(Math.SQRT1_2)).mul(0.5).add(0.5);
  const y = x.mul(distribution);
  const density = () =>
    x
      .square()
      .mul(-0.5)
      .exp()
      .mul(1 / Math.sqrt(2 * Math.PI));
  x.trace.derivatives.set(y, { by: x, slope: () => density().mul(x).add(distribution) });
  return y;
}

/** Shifts and scales to a mean of 0 and a variance of 1 along `axis`. */
export function standardize(x: Tensor, axis: number | readonly number[], epsilon: number): Tensor {
  const axes = new Set([axis].flat().map((each) => x.axis(each)));
  const first = Math.min(...axes);
  if (x.trace.fuses('normalize') && x.dtype === 'float32' && first + axes.size === x.rank)
    return normalize(x.reshape([...x.shape.slice(0, first), -1]), { centered: true, epsilon }).reshape(x.shape);
  const reduction = { axis, keepDims: true };
  return x.sub(x.mean(reduction)).div(x.variance(reduction).add(epsilon).sqrt());
}

/** log(sum(exp(x))) along the last axis, which is kept with a length of 1. */
export function logSumExp(x: Tensor): Tensor {
  const { trace, dtype, shape } = x;
  if (trace.fuses('logSumExp') && dtype === 'float32') {
    const result = trace.node({ kind: 'fused', name: 'logSumExp' }, [x], { dtype, shape: shape.with(-1, 1) });
    trace.customGradients.set(result, (gradient) => x.softmax().mul(gradient));
    return result;
  }
  const largest = x.max({ axis: -1, keepDims: true }).stopGradient();
  return x.sub(largest).exp().sum({ axis: -1, keepDims: true }).log().add(largest);
}

/** The gradient passes wherever the value does, the bounds included, as in PyTorch. None goes to the bounds themselves. */
export function clamp(x: Tensor, low: Operand, high: Operand): Tensor {
  const clamped = x.maximum(low).minimum(high).stopGradient();
  return x.where(clamped.equal(x), clamped);
}
