import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import type { ParameterSpecs, Pass } from '../../models/nn/layer.js';
import type { RunStep } from '../../models/ranking/inference-step-cache.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import type { AnswerRoute } from './decision.js';
import type { RoutingMetadata } from './metadata.js';

export interface StudentPrediction {
  /** The probability that the whole document scores better. */
  readonly lcProbability: number;
  /** The route that a linear probe predicts before any reasoning. */
  readonly probeRoute: AnswerRoute;
  /** For each route, the likeliest verdicts that end in it. */
  readonly verdicts: readonly (readonly number[])[];
  /** Under the `gain` option: the expected score of the whole document, less that of retrieval. */
  readonly gain?: number;
}

/** One value for each example. [batch] */
export interface StudentOutputs {
  /** The cross-entropy of the verdicts and the route. */
  readonly rationaleLoss: Tensor;
  /** The probe's cross-entropy. Its gradient reaches nothing else. */
  readonly probeLoss: Tensor;
  readonly gain?: Tensor;
}

/** The router that the clients train. */
export interface Student {
  readonly tensors: ParameterSpecs;
  /** The tokens that it reads for one decision. */
  countTokens(metadata: RoutingMetadata): number;
  pack(metadata: readonly RoutingMetadata[]): Tensors | Promise<Tensors>;
  /** `batch` has what `pack` gives, the rationale's `ids` [batch, 1, steps + 1], and the `ideal` route. */
  forward(batch: Traced, pass: Pass): StudentOutputs;
  predict(run: RunStep, metadata: readonly RoutingMetadata[]): Promise<StudentPrediction[]>;
  /** A term that is added to the mean loss. */
  penalty?(pass: Pass): Tensor;
}

/**
 * A student that predicts the gain also learns from the questions for which no rationale was kept. Without them, its
 * gains would be those of the questions that the teacher finds easy.
 */
export function computeStudentLoss(student: Student, batch: Traced, pass: Pass): Tensor {
  const { rationaleLoss, probeLoss, gain } = student.forward(batch, pass);
  const losses = gain ? rationaleLoss.mul(batch.hasRationale).add(gain.sub(batch.gain).square()) : rationaleLoss;
  const loss = probeLoss.add(losses).mean();
  return student.penalty ? loss.add(student.penalty(pass)) : loss;
}
