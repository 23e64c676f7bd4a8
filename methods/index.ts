export { z } from 'zod';
export { batchInputs, batchOf } from '../datasets/batches.js';
export type { Examples } from '../datasets/encoding.js';
export type { Score } from '../datasets/metrics.js';
export type { DataSchema } from '../datasets/schema.js';
export type { TextExamples, TextRecord } from '../datasets/texts.js';
export { defineVerifier, type Verifier } from '../datasets/verifiers.js';
export { counter, type Field, metric, number, records, refuse, tensors } from '../shared/fields.js';
export type { SeededRandom } from '../shared/random.js';
export { float32, type HostTensor, int32, type Role, type Tensors } from '../shared/tensor.js';
export { add, scale, subtract, zerosLike } from '../shared/weights.js';
export { clientEvaluation, sharedEvaluation } from './common/evaluation.js';
export { fitLocal, score } from './common/supervised.js';
export { type ClassifierFitOptions, type FitResult, fitClassifier } from './common/training.js';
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
} from './contract.js';
