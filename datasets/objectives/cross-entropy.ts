import { oneHot } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { range, total } from '../../shared/math.js';

/** The ways in which a job may change cross-entropy. Any of them go together. */
export interface LossControls {
  /** In the order of the schema's classes. */
  readonly classWeights?: readonly number[];
  /** The part of each target that is spread evenly over the classes. */
  readonly labelSmoothing?: number;
  /** The exponent of focal loss (Lin et al., 2017). */
  readonly focalGamma?: number;
}

/** Keeps the gradient of a power below 1 finite where the model is certain. */
const MIN_FOCAL_BASE = 1e-12;

const raise = (base: Tensor, gamma: number) => base.maximum(MIN_FOCAL_BASE).log().mul(gamma).exp();

/** `[classes]`, for the last axis of `logits`. An imported network may have outputs beyond the classes, which get 1. */
function toWeightVector(logits: Tensor, classWeights: readonly number[]): Tensor {
  const width = logits.shape[logits.rank - 1] as number;
  const weights = range(width).map((index) => classWeights[index] ?? 1);
  return logits.trace.literal(weights, [width]);
}

/**
 * The sum over classes of `-weight * target * (1 - p) ** gamma * log(p)`. Without a gamma, that is PyTorch's `cross_entropy`
 * with `reduction='none'`. `logits` are `[..., classes]`, and `labels` and the result are `[...]`.
 */
export function softmaxCrossEntropy(logits: Tensor, labels: Tensor, controls: LossControls): Tensor {
  const { classWeights, labelSmoothing = 0, focalGamma } = controls;
  const width = logits.shape[logits.rank - 1] as number;
  const targets = oneHot(labels, width)
    .mul(1 - labelSmoothing)
    .add(labelSmoothing / width);
  const logProbabilities = logits.logSoftmax();
  let terms = logProbabilities.mul(targets);
  if (focalGamma) terms = terms.mul(raise(logProbabilities.exp().neg().add(1), focalGamma));
  if (classWeights) terms = terms.mul(toWeightVector(logits, classWeights));
  return terms.sum({ axis: -1 }).neg();
}

/** `log(sigmoid(x))`. Both branches have the true gradient at 0, which `maximum` and `abs` do not give. */
function logSigmoid(x: Tensor): Tensor {
  const isPositive = x.greater(0);
  const negativeMagnitude = x.neg().where(isPositive, x);
  return x.where(isPositive.equal(0), 0).sub(negativeMagnitude.exp().add(1).log());
}

/**
 * The same loss for labels that are each present or absent, with a class's weight on its positives. Without a gamma, that is
 * PyTorch's `binary_cross_entropy_with_logits` with `pos_weight`. `logits`, `targets` and the result are `[..., classes]`.
 */
export function sigmoidCrossEntropy(logits: Tensor, targets: Tensor, controls: LossControls): Tensor {
  const { classWeights, labelSmoothing = 0, focalGamma } = controls;
  const smoothed = targets.mul(1 - labelSmoothing).add(labelSmoothing / 2);
  const logPresent = logSigmoid(logits);
  const logAbsent = logSigmoid(logits.neg());
  let positives = logPresent.mul(smoothed);
  let negatives = logAbsent.mul(smoothed.neg().add(1));
  if (focalGamma) {
    positives = positives.mul(logAbsent.mul(focalGamma).exp());
    negatives = negatives.mul(logPresent.mul(focalGamma).exp());
  }
  if (classWeights) positives = positives.mul(toWeightVector(logits, classWeights));
  return positives.add(negatives).neg();
}

/** scikit-learn's `balanced`: every class weighs the same in all, and the mean weight of a row is 1. A class with no rows gets 1. */
export function balanceExclusiveClasses(counts: readonly number[]): number[] {
  const rowsPerClass = total(counts) / counts.filter((count) => count > 0).length;
  return counts.map((count) => (count > 0 ? rowsPerClass / count : 1));
}

/** The positives of each label weigh as much as its negatives. A label that no row has, or every row, gets 1. */
export const balanceIndependentLabels = (counts: readonly number[], rows: number): number[] =>
  counts.map((count) => (count > 0 && count < rows ? (rows - count) / count : 1));
