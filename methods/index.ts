export { z } from 'zod';
export { batchInputs, batchOf } from '../datasets/batches.js';
export type { Examples } from '../datasets/encoding.js';
export type { Score } from '../datasets/metrics.js';
export type { DataSchema } from '../datasets/schema.js';
export type { TextExamples, TextRecord } from '../datasets/text-records.js';
export { defineVerifier, type Verifier } from '../datasets/verifiers/verifiers.js';
export { type ClassifierFitOptions, fitClassifier } from '../domains/classification/training.js';
export { clientEvaluation, sharedEvaluation } from '../domains/evaluation.js';
export { fitLocal, score } from '../domains/training.js';
export type { MethodNeeds, Ranking, TaskResult, TaskSpec } from '../federation/contract.js';
export {
  type Buffered,
  type Classification,
  type Client,
  type Collected,
  type Domain,
  defineMethod,
  type Federation,
  type Language,
  type Method,
  type MethodDefinition,
  type Metrics,
  type Setup,
  type Task,
  task,
} from '../federation/contract.js';
export type { Fields, FieldValues } from '../federation/fields.js';
export { counter, type Field, metric, number, records, refuse, tensors } from '../federation/fields.js';
export type { Job } from '../federation/job.js';
export type { FitResult } from '../models/training/learner.js';
export type { SeededRandom } from '../shared/random/seeded.js';
export { float32, type HostTensor, int32, type Role, type Tensors } from '../shared/tensor/tensor.js';
export { add, scale, subtract, zerosLike } from '../shared/tensor/weights.js';

// Names of release 0.1.0

export * from './toolkit/deprecated.js';
