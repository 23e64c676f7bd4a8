import type { DecodeInput, DecodeOutput } from './language/decoding.js';
import type { TrainingExample } from './language/trainer.js';

export { defineModel, type ModelDefinition } from './classifiers/custom-model.js';
export type { DecodeInput, DecodeOutput, Decoding } from './language/decoding.js';
export { LoadedModel } from './language/loaded-model.js';
export type { LanguageModel } from './language/model.js';
export type { Sequence } from './language/packing.js';
export type { Sample, Sampling } from './language/sampling.js';
export type { Scores } from './language/scoring.js';
export { type Objective, Trainer, type TrainingExample } from './language/trainer.js';
export { initialWeights, type Layer, Pass, sequential } from './nn/layer.js';
export {
  avgPool,
  batchNorm,
  conv2d,
  dropout,
  embedding,
  flatten,
  layerNorm,
  linear,
  maxPool,
  relu,
} from './nn/layers.js';
export { createOptimizer, type Optimizer, type OptimizerOptions } from './training/optimizers.js';

// Names of release 0.1.0

/** @deprecated Use `DecodeInput`. */
export type Piece = DecodeInput;
/** @deprecated Use `DecodeOutput`. */
export type Next = DecodeOutput;
/** @deprecated Use `TrainingExample`. */
export type Lesson = TrainingExample;
