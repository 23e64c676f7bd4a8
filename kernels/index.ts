// covey-fl/kernels: traced tensors, their operations and gradients, and the engine that runs them.

import type { TraceKey } from './engine.js';

// The engine

export type { BackendChoice, BackendInfo, BackendName } from './backend.js';
export type { Compute, Step, TraceKey, Workspace } from './engine.js';

// Tracing

export { gradients } from './graph/autodiff.js';
export { recomputed } from './graph/recompute.js';
export { type Dim, type Shape, symbolic } from './graph/shape.js';
export type { Operand, Tensor } from './graph/tensor.js';
export type { Trace, Traced } from './graph/trace.js';

// Operations, activations, losses and noise that are not methods of `Tensor`

export { avgPool2d, conv2d, convTranspose2d, maxPool2d } from './graph/convolution.js';
export {
  clamp,
  concat,
  crossEntropy,
  dropout,
  gelu,
  klDivergence,
  leakyRelu,
  logSumExp,
  maskLogits,
  meanSquaredError,
  normal,
  oneHot,
  randomIndices,
  silu,
  softplus,
} from './graph/functions.js';

// Names of release 0.1.0

/** @deprecated Use `TraceKey`. */
export type Recipe = TraceKey;
