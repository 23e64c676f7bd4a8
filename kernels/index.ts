import type { TraceKey } from './engine.js';

export type { BackendChoice, BackendInfo, BackendName } from './backend.js';
export type { Compute, Step, TraceKey, Workspace } from './engine.js';
export { gradients } from './graph/autodiff.js';
export {
  avgPool2d,
  clamp,
  concat,
  conv2d,
  crossEntropy,
  dropout,
  gelu,
  leakyRelu,
  logSumExp,
  maxPool2d,
  normal,
  oneHot,
  randomIndices,
  silu,
} from './graph/functions.js';
export { type Dim, type Shape, symbolic } from './graph/shape.js';
export type { Operand, Tensor } from './graph/tensor.js';
export type { Trace, Traced } from './graph/trace.js';

// Names of release 0.1.0

/** @deprecated Use `TraceKey`. */
export type Recipe = TraceKey;
