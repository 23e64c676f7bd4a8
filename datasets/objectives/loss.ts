import type * as z from 'zod';
import type { Tensor } from '../../kernels/graph/tensor.js';

/**
 * `outputs` are `[batch, outputs]`: logits, or in regression one value. `labels` are `[batch]`: class indices, or in
 * regression the standardised label. It returns each row's loss, or their mean. Multi-label data has
 * `[batch, classes]` labels of 0 and 1. Segmentation has `[batch, height, width]` labels, with -1 for an ignored pixel, and
 * `classes * height * width` outputs.
 */
export type Loss = (outputs: Tensor, labels: Tensor) => Tensor;

/** A classifier's loss that a job can name in `train.loss`. */
export interface LossDefinition<Options = unknown> {
  readonly name: string;
  /** The `data.task` that it suits, if it suits only one. A job with another is then refused. */
  readonly objective?: string;
  /** The keys that a job may give beside the name. Use a strict object with defaults. */
  readonly options?: z.ZodType<Options>;
  /** A `Loss`, which is also given the options. */
  loss(outputs: Tensor, labels: Tensor, options: Options): Tensor;
}

/** Declares a loss, for a plugin to export. */
export const defineLoss = <Options = unknown>(definition: LossDefinition<Options>) => definition;

/** The loss that a job names, with the job's options applied. */
export interface JobLoss extends Pick<LossDefinition, 'name' | 'objective'> {
  readonly compute: Loss;
}
