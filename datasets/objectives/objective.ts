import type { OnnxModelBuilder } from '../../kernels/cpu/onnx-builder.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { HostTensor } from '../../shared/tensor/tensor.js';
import type { Score } from '../metrics.js';
import type { DataSchema } from '../schema.js';
import type { LossDefinition } from './loss.js';

export type Prediction = { readonly label: string; readonly probability: number } | { readonly value: number };

/** A data set's labels, as a model learns them. */
export interface EncodedLabels {
  /** Each row's index into the schema's classes or, in regression, its standardised label. */
  readonly labels: Int32Array | Float32Array;
  /** Only in regression: how much of the label an output of 1 stands for. */
  readonly unit?: number;
}

/** All that depends on what a classifier's labels are: how they are encoded, learnt, scored and predicted. */
export interface SupervisedObjective {
  readonly name: NonNullable<LossDefinition['objective']>;
  readonly labelType: 'int32' | 'float32';
  /** Whether `score` gives an accuracy. */
  readonly hasAccuracy: boolean;
  /** Such as "3 classes". */
  describe(schema: DataSchema): string;

  /** The encoder returns NaN for a label that does not fit the schema. */
  createLabelEncoder(schema: DataSchema): (label: string) => number;
  explainBadLabel(label: string, schema: DataSchema): string;
  packLabels(labels: readonly number[], schema: DataSchema): EncodedLabels;

  /** What trains the model unless the job has `train.loss`. */
  readonly defaultLoss: LossDefinition;
  /** `outputs` are `[rows, outputs]`. */
  score(outputs: HostTensor, labels: EncodedLabels): Score;

  /** Turns a model's raw outputs into what a user reads: probabilities, or values in the label's own unit. */
  activate(outputs: Tensor, schema: DataSchema): Tensor;
  /** One row of those. */
  decode(row: readonly number[], schema: DataSchema): Prediction;
  /** The outputs of an ONNX export, which `addOnnxOutputs` derives from the activated ones. */
  readonly outputNames: readonly string[];
  addOnnxOutputs(onnx: OnnxModelBuilder, activated: string, names: readonly string[], schema: DataSchema): void;
}
