export { z } from 'zod';
export { batchInputs, batchOf } from '../datasets/batches.js';
export type { DataSchema, Examples } from '../datasets/schema.js';
export { type Field, number, records, tensors } from '../shared/fields.js';
export type { SeededRandom } from '../shared/random.js';
export { float32, type HostTensor, int32, type Role, type Tensors } from '../shared/tensor.js';
export { add, scale, subtract, zerosLike } from '../shared/weights.js';
export { clientEvaluation, sharedEvaluation } from './common/evaluation.js';
export { type Fit, type Fitted, type Score, score, trainLocally } from './common/training.js';
export {
  type Client,
  type Collected,
  defineMethod,
  type Federation,
  type Method,
  type MethodDefinition,
  type Metrics,
  type Setup,
  type Task,
  task,
} from './contract.js';
