import { setFusedGradient } from './fused-gradients.js';
import type { Tensor } from './tensor.js';

interface Normalization {
  /** Whether to subtract the mean first, as LayerNorm does. */
  readonly centered: boolean;
  readonly epsilon: number;
}

function composeNormalize(x: Tensor, { centered, epsilon }: Normalization): Tensor {
  const lastAxis = { axis: -1, keepDims: true };
  const shifted = centered ? x.sub(x.mean(lastAxis)) : x;
  return shifted.mul(x.trace.constant(1).div(shifted.square().mean(lastAxis).add(epsilon).sqrt()));
}

/** Scales to a root mean square of 1 along the last axis, by multiplying with a reciprocal. */
export function normalize(x: Tensor, options: Normalization): Tensor {
  if (!x.trace.fuses('normalize')) return composeNormalize(x, options);
  const result = x.trace.node({ kind: 'fused', name: 'normalize', ...options }, [x], x);
  setFusedGradient(
    result,
    ([operand]) => composeNormalize(operand, options),
    () => ({ kind: 'fused', name: 'normalizeGradient', ...options }),
  );
  return result;
}

/** RMSNorm (Zhang and Sennrich, 2019). `weight` is a vector as long as the last axis. */
export function weightedRmsNorm(x: Tensor, weight: Tensor, epsilon: number): Tensor {
  if (x.trace.fuses('rmsNorm')) return x.trace.node({ kind: 'fused', name: 'rmsNorm', epsilon }, [x, weight], x);
  return normalize(x, { centered: false, epsilon }).mul(weight);
}
