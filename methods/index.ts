// covey-fl/methods: what a method is written with. The built-in methods import only this entry, covey-fl/models and
// covey-fl/kernels. docs/writing-a-method.md is the guide.

// Defining a method, an extension, a verifier or a data source

// The built-in methods import zod itself: a bundler that meets `z` through this line keeps all of zod, locales included.
export { z } from 'zod';
export { type DataSourceDefinition, defineDataSource } from '../datasets/data-source.js';
export { defineVerifier, type Verifier } from '../datasets/verifiers/verifiers.js';
export {
  type Buffered,
  type Classification,
  type Client,
  type Collected,
  createExtensionHooks,
  type Domain,
  defineExtension,
  defineMethod,
  type ExtensionDefinition,
  type ExtensionPoint,
  type Federation,
  type Language,
  type Method,
  type MethodDefinition,
  type MethodNeeds,
  type Metrics,
  type Plugin,
  type Ranking,
  type Setup,
  type Task,
  type TaskResult,
  type TaskSpec,
  task,
} from '../federation/contract.js';
export { type Job, resolveCohortRules } from '../federation/job.js';
export { requireLastRound } from '../federation/schedule.js';
export { namedChoice, SettingError, toggleable } from '../shared/settings.js';

// The fields of requests and replies

export {
  counter,
  type Field,
  type Fields,
  type FieldValues,
  metric,
  nullable,
  number,
  records,
  refuse,
  tensors,
  tensorsOfAnyLength,
} from '../federation/fields.js';
export { preciseSums, requireExactSums } from './toolkit/precise-sums.js';

// Federated averaging and its relatives

export { averaging, averagingExtensionPoint, localUpdateTask } from './toolkit/averaging.js';
export type {
  AveragingExtension,
  AveragingHooks,
  AveragingState,
  ClientSelector,
  LocalUpdate,
} from './toolkit/averaging-hooks.js';
export { federatedKMeans, minClusterSize } from './toolkit/federated-k-means.js';
export { markPrivate, partialAveraging } from './toolkit/partial-averaging.js';
export {
  divideRowsByUsage,
  rankingAveraging,
  rankingAveragingOptions,
  weightRowsByUsage,
} from './toolkit/ranking-averaging.js';
export { adaptiveAveraging, adaptiveOptions } from './toolkit/server-optimizers.js';

// Supervised training and evaluation

export { batchInputs, batchOf, shuffledBatches } from '../datasets/batches.js';
export type { Examples } from '../datasets/encoding.js';
export type { Score } from '../datasets/metrics.js';
export type { DataSchema } from '../datasets/schema.js';
export { skipFrozenBackbone } from '../domains/classification/frozen-features.js';
export {
  countClasses,
  createLabelSkewControls,
  type LabelSkewOptions,
  labelSkewOptions,
} from '../domains/classification/label-skew.js';
export { type ClassifierFitOptions, fitClassifier } from '../domains/classification/training.js';
export { clientEvaluation, personalEvaluation, sharedEvaluation } from '../domains/evaluation.js';
export { createEvaluation, type ScoreFormat } from '../domains/evaluation-task.js';
export { checkSupervisedData, createTrialSampler, fitLocal, getStartingWeights, score } from '../domains/training.js';
export { omitFrozen } from '../models/training/freeze.js';
export type { FitResult } from '../models/training/learner.js';
export { applyLrSchedule } from '../models/training/settings.js';

// Models of tables that are no neural networks

export { type RawTable, readTable } from '../datasets/encoding.js';
export type { FollowUp } from '../datasets/objectives/encoded-labels.js';
export { nameSchema } from '../datasets/read-options.js';
export { type FeatureSpec, featuresInFileOrder } from '../datasets/schema.js';
export { normalizeColumnName } from '../datasets/tables/cells.js';
export type { OnnxModelBuilder } from '../kernels/cpu/onnx-builder.js';
export type { ModelTable, Predictor } from '../models/classifiers/predictor.js';
export { inputError } from '../shared/errors.js';
export { formatNameList, pluralize } from '../shared/format.js';
export { countRowsOrEntities, formatMinCount } from './toolkit/small-counts.js';

// Language models: text records, tokens, rewards and evaluation

export type { TextExamples, TextRecord } from '../datasets/text-records.js';
export { evaluatePassAt1, passAt1Evaluation } from '../domains/language/evaluation.js';
export { generateRollouts, toRollout } from '../domains/language/generation.js';
export {
  checkPreferenceRecords,
  tokenizeForReward,
  tokenizePreference,
} from '../domains/language/preference-tokenization.js';
export { toPublicRecords } from '../domains/language/public-pool.js';
export { bradleyTerryLoss } from '../domains/language/reward-model-training.js';
export {
  checkRecords,
  MAX_CHARACTERS_PER_TOKEN,
  retokenize,
  tokenizeFinalTurns,
  tokenizePrompt,
} from '../domains/language/tokenization.js';
export { createFitter, fitTexts, nllLoss, weightPerToken } from '../domains/language/training.js';
export { checkVerifiableRecords, computeRewards, type RoundInfo } from '../domains/language/verifier-rewards.js';
export { initialLanguageWeights } from '../domains/language/weights.js';
export { promptSchema } from '../shared/prompt-schema.js';

// Reinforcement learning: the loop, its hooks, losses and advantages

export {
  type ClipRange,
  clippedSurrogate,
  importanceRatio,
  sampleStd,
  sumOverTokens,
  tokenLoss,
} from '../models/training/policy-gradient.js';
export { makeStandardizer, sampledRewards } from './toolkit/rl/advantages.js';
export { type RlAveragingState, rlAveraging } from './toolkit/rl/averaging.js';
export { broadcastField, defineCounters, rolloutMetrics } from './toolkit/rl/counters.js';
export type {
  AdvantageGroup,
  BroadcastStats,
  Counters,
  Experience,
  PolicyLoss,
  RewardedGroup,
  RlClientHooks,
  RlDeclarations,
  RlExtension,
  RlHooks,
  RlMethodHooks,
  RlServerHooks,
  RlSetup,
  Rollout,
  RolloutContext,
  RolloutGroup,
  SelectionContext,
  SuccessCounts,
} from './toolkit/rl/hooks.js';
export { RlLoop, rlExtensionPoint } from './toolkit/rl/loop.js';
export { SEQUENCE_CLIP_PRESETS, sequenceLoss } from './toolkit/rl/losses.js';
export { applyPreset, clipSchema, presetTrainingDefaults, rlOptions } from './toolkit/rl/options.js';
export type { RlClientState, RlRound } from './toolkit/rl/round.js';

// Tensors on the host, and arithmetic on named sets of them

export { concatRows, rowViews, takeRows } from '../shared/tensor/rows.js';
export {
  float32,
  type HostTensor,
  int32,
  type Role,
  type TensorSpecs,
  type Tensors,
  withData,
  zeros,
  zipTensors,
} from '../shared/tensor/tensor.js';
export { add, applyDelta, filterByRole, norm, scale, subtract, zerosLike, zipWith } from '../shared/tensor/weights.js';

// Random numbers, lists and records

export { groupIndicesByValue } from '../datasets/partition.js';
export { argmax, mean, median, range, total } from '../shared/math.js';
export { memoize } from '../shared/memoize.js';
export { mapValues, pickBy, withPrefix } from '../shared/objects.js';
export { SeededRandom } from '../shared/random/seeded.js';

// Names of release 0.1.0

export * from './toolkit/deprecated.js';
