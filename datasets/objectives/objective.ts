import type { OnnxModelBuilder } from '../../kernels/cpu/onnx-builder.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { HostTensor } from '../../shared/tensor/tensor.js';
import type { Score } from '../metrics.js';
import type { Rows } from '../rows.js';
import type { DataSchema } from '../schema.js';
import type { LossControls } from './cross-entropy.js';
import type { Loss, LossDefinition } from './loss.js';
import type { ObjectiveName } from './names.js';

export type Prediction =
  | { readonly label: string; readonly probability: number }
  | { readonly value: number }
  | { readonly labels: readonly string[] }
  /** Each pixel's index into `classes`, line by line. */
  | { readonly mask: Uint8Array; readonly height: number; readonly width: number; readonly classes: readonly string[] };

/** Labels that are more than one number for each row. */
export interface LabelTensor {
  /** Of one row's label. */
  readonly shape: readonly number[];
  /** Writes one row's label into `target`, which is zeroed, from `offset` on. */
  write(row: number, target: Int32Array | Float32Array, offset: number): void;
}

/** A data set's labels, as a model learns them. */
export interface EncodedLabels {
  /** Examples that a plugin makes may leave it out. They are then a regression if they have a `unit`. */
  readonly objective?: ObjectiveName;
  /** Each row's index into the schema's classes or, in regression, its standardised label. Empty beside a `labelTensor`. */
  readonly labels: Int32Array | Float32Array;
  readonly labelTensor?: LabelTensor;
  /** Only in regression: how much of the label an output of 1 stands for. */
  readonly unit?: number;
  /** Only in a forecast: the label at each window's last step, standardised, or NaN. */
  readonly lastLabels?: Float32Array;
}

/** All that depends on what a classifier's labels are: how they are encoded, learnt, scored and predicted. */
export interface SupervisedObjective {
  readonly name: ObjectiveName;
  readonly labelType: 'int32' | 'float32';
  /** Whether a row is simply right or wrong, so that a sample of rows measures a success rate. */
  readonly hasAccuracy: boolean;
  /** Such as "3 classes". */
  describe(schema: DataSchema): string;
  /** A model gives `[batch, outputs]`, whatever shape those stand for. */
  countOutputs(schema: { readonly classes: readonly string[]; readonly shape: readonly number[] }): number;

  /** The function that it returns says why a label does not fit the schema, or nothing if it does. */
  createLabelCheck(schema: DataSchema): (label: string) => string | undefined;
  /** Each label has passed that check, or is empty, as that of a row to predict is. */
  encodeLabels(rows: Rows, schema: DataSchema): EncodedLabels;

  /** What trains the model unless the job has `train.loss`. */
  readonly defaultLoss: LossDefinition;
  /** The default loss with class weights, smoothing or a focal term. Without this, a job that asks for those is refused. */
  createLoss?(controls: LossControls): Loss;
  /** The weights of `balanced`, from the number of training rows that have each class. */
  balanceClasses?(counts: readonly number[], rows: number): number[];

  /** Reduces large outputs to the `[batch, n]` that scoring needs, on the device. The scores then take that for the outputs. */
  summarizeOutputs?(outputs: Tensor, labels: Tensor): Tensor;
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
