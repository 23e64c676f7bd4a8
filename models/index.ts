// covey-fl/models: layers, training loops, and the models that a job can train.

import type { DecodeInput, DecodeOutput } from './language/decoding.js';
import type { LanguageModelLoss, TrainingExample } from './language/trainer.js';

// Layers and their weights

export { type AttentionOptions, attention } from './nn/attention.js';
export {
  collectParameterSpecs,
  initialWeights,
  type Layer,
  type ParameterSpec,
  type ParameterSpecs,
  Pass,
  seededInitialWeights,
  sequential,
  trainable,
} from './nn/layer.js';
export {
  avgPool,
  batchNorm,
  conv2d,
  convTranspose2d,
  dropout,
  embedding,
  flatten,
  layerNorm,
  linear,
  maxPool,
  mlp,
  relu,
} from './nn/layers.js';

// Training and inference

export { fitWithAdam, normalNoise, sampleRowIndices } from './training/fit.js';
export { GradientAccumulator } from './training/gradient-accumulator.js';
export { kMeans } from './training/k-means.js';
export { buildBatches, type FitOptions, Learner, nextSeed } from './training/learner.js';
export { mapExamples, mapRows, selectRows } from './training/map-batches.js';
export { createOptimizer, type Optimizer, type OptimizerOptions, optimizerSchema } from './training/optimizers.js';

// Classifiers

export { defineLoss, type Loss, type LossDefinition } from '../datasets/objectives/loss.js';
export { defineModel, type ModelDefinition } from './classifiers/custom-model.js';
export { traceNetwork } from './classifiers/traced-network.js';
export {
  buildClassifier,
  type Classifier,
  type ClassifierOptions,
  requireExtractorAndHead,
  withSharedClassifier,
} from './classifiers/zoo.js';

// Language models

export { REWARD_HEAD } from './language/decoder.js';
export type { DecodeInput, DecodeOutput, Decoding } from './language/decoding.js';
export { LoadedModel } from './language/loaded-model.js';
export type { LanguageModel } from './language/model.js';
export { padRows, type Sequence } from './language/packing.js';
export { scoreWithRewardModel } from './language/reward-model.js';
export type { Sample, Sampling, TopTokens } from './language/sampling.js';
export type { Scores } from './language/scoring.js';
export type { Tokenizer } from './language/tokenizer.js';
export { type LanguageModelLoss, Trainer, type TrainingExample } from './language/trainer.js';

// Ranking models

export type { Catalogue } from '../datasets/ranking/catalogue.js';
export { getSplit, type RankingExamples } from '../datasets/ranking/dataset.js';
export { ndcgAt, RankingMetricAccumulator, recallAt } from '../datasets/ranking/metrics.js';
export { filterByKind, type RankingRecord } from '../datasets/ranking/records.js';
export { topKIndices } from '../shared/math.js';
export { MAX_FALLBACK_CODES, proposeId, quantisePoint, splitCodebooks } from './ranking/generative/codebooks.js';
export { assignIds, type IdProposal } from './ranking/generative/id-table.js';
export {
  defineRanker,
  type LoadedRankerAssets,
  type Ranked,
  type RankerDefinition,
  type RankerFitOptions,
  type RankerModel,
  type RankerOptions,
} from './ranking/ranker.js';
export { normalizeInPlace } from './text/encoder.js';

// Names of release 0.1.0

/** @deprecated Use `DecodeInput`. */
export type Piece = DecodeInput;
/** @deprecated Use `DecodeOutput`. */
export type Next = DecodeOutput;
/** @deprecated Use `LanguageModelLoss`. */
export type Objective = LanguageModelLoss;
/** @deprecated Use `TrainingExample`. */
export type Lesson = TrainingExample;
