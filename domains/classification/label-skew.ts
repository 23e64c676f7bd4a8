// Two changes to a client's training that help it on the classes of which it has few rows or none.

import * as z from 'zod';
import type { Examples } from '../../datasets/encoding.js';
import type { DataSchema } from '../../datasets/schema.js';
import type { Domain } from '../../federation/contract.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { requireExtractorAndHead } from '../../models/classifiers/zoo.js';
import { range } from '../../shared/math.js';
import { SettingError } from '../../shared/settings.js';
import { float32, type HostTensor } from '../../shared/tensor/tensor.js';
import type { ClassifierFitOptions } from './training.js';

/** The options of a method whose clients keep their extractors. With neither, training is as the job's `train` has it. */
export const labelSkewOptions = z.strictObject({
  /** The extractor's learning rate, as a multiple of the head's. */
  extractorRate: z.number().min(0).max(100).optional(),
  /** The weight with which each class's log frequency at the client is added to its logit in training. */
  logitAdjustment: z.number().min(0).max(100).optional(),
});

export type LabelSkewOptions = z.output<typeof labelSkewOptions>;

/** Keeps the logarithm finite for a class that the client lacks. */
const PSEUDOCOUNT = 0.5;

export function countClasses({ labels }: Pick<Examples, 'labels'>, classes: number): number[] {
  const counts = range(classes).map(() => 0);
  for (const label of labels) counts[label]++;
  return counts;
}

/**
 * Menon et al., "Long-tail learning via logit adjustment", 2021. The offsets account for the client's label mix, so the
 * network need not learn it, and a class that the client lacks is hardly pushed down.
 */
function computeLogitOffsets(data: Examples, classes: number, weight: number): HostTensor {
  return float32(countClasses(data, classes).map((count) => weight * Math.log((count + PSEUDOCOUNT) / data.size)));
}

/** Every optimiser's step is proportional to its learning rate, so scaling the step is the same as scaling the rate. */
function scaleSteps(tensors: object, factor: number) {
  return (nextWeights: Tensor, name: string): Tensor => {
    if (!(name in tensors)) return nextWeights;
    const weights = nextWeights.trace.variable(name);
    return weights.add(nextWeights.sub(weights).mul(factor));
  };
}

/**
 * Gives a function from a client's training data to what the options add to its fit of `model`.
 * Throws if the options do not suit the model or the labels.
 */
export function createLabelSkewControls(
  { extractorRate = 1, logitAdjustment = 0 }: LabelSkewOptions,
  { model, schema }: Pick<Domain, 'model' | 'schema'>,
): (data: Domain['data']) => Pick<ClassifierFitOptions, 'adjust' | 'logitOffsets'> {
  if (extractorRate === 1 && logitAdjustment === 0) return () => ({});
  if (model.kind !== 'classifier')
    throw new SettingError(
      ['method', logitAdjustment ? 'logitAdjustment' : 'extractorRate'],
      'it is for classifiers only. Remove it.',
    );
  const { classes, target, objective } = schema as DataSchema;
  if (logitAdjustment && (target || objective))
    throw new SettingError(
      ['method', 'logitAdjustment'],
      `it needs one class for each row, and this is ${objective ?? 'regression'}. Remove it.`,
    );
  const adjust =
    extractorRate === 1 ? undefined : scaleSteps(requireExtractorAndHead(model).extractor.tensors, extractorRate);
  return (data) => ({
    adjust,
    logitOffsets: logitAdjustment ? computeLogitOffsets(data as Examples, classes.length, logitAdjustment) : undefined,
  });
}
