import type { OnnxModelBuilder } from '../../kernels/cpu/onnx-builder.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { HostTensor } from '../../shared/tensor/tensor.js';
import type { RunLengthMask } from '../masks.js';
import type { Score } from '../metrics.js';
import type { ParsedLabels } from '../tables/label-lists.js';
import type { LossControls } from './cross-entropy.js';
import type { EncodedLabels } from './encoded-labels.js';
import type { LabelOptions, LabelSchema, RowLabels } from './label-inputs.js';
import type { Loss, LossDefinition } from './loss.js';
import type { BinaryOptions, PooledScorer } from './test-sums.js';

export type { EncodedLabels };

export type Prediction =
  | { readonly label: string; readonly probability: number }
  | { readonly value: number }
  | { readonly labels: readonly string[] }
  /** The hazard, as a multiple of that of an average row. */
  | { readonly risk: number }
  /** Each pixel's index into `classes`, line by line. */
  | { readonly mask: Uint8Array; readonly height: number; readonly width: number; readonly classes: readonly string[] };

/** How labels are read and pooled where a row has any number of classes. Its label is then their list: see label-sets.ts. */
export interface LabelSetReader {
  /** Reads a table's label cell, which may hold a list. */
  parseCell?(cell: unknown, options: LabelOptions): ParsedLabels;
  /** Reads the label of an image that an app gives. A `problem` follows the example's number, and has no full stop. */
  parseImageExample(
    example: Readonly<Record<string, unknown>>,
    shape: readonly number[],
    options: LabelOptions,
  ): { readonly labels: readonly string[]; readonly mask?: RunLengthMask } | { readonly problem: string };
  /** The classes that a site tells the server of. `allLabels` are those of its held-out rows too. */
  listReportedClasses(train: RowLabels, allLabels: readonly string[], options: LabelOptions): string[];
  /** Those that it keeps to itself, of which its user is warned. */
  listRareClasses?(train: RowLabels, options: LabelOptions): string[];
  /** Those that the model has no output for, and that do not keep a row from being used. */
  listIgnoredClasses?(labels: readonly string[], schema: LabelSchema): string[];
  /** By default as many as any classifier may have. */
  readonly maxClasses?: number;
  /** The error if all the sites together report fewer than two classes. */
  readonly tooFewClassesMessage: string;
}

/** How a label is made of the cells in `data.time` and `data.event`. Sites pool the times as they do a regression's labels. */
export interface CensoredLabelReader {
  format(time: number, isEvent: boolean): string;
  readTime(label: string): number;
}

/** For data that is no table and no single file, but a folder with a layout of its own. */
export interface FolderFormat {
  /** The module of datasets/node/ that exports its `readFolder`. It is named and not imported, since it needs Node. */
  readonly reader: string;
  /** For messages, such as "images with masks". */
  readonly examples: string;
  /** For messages, such as "images and masks". */
  readonly files: string;
}

/** All that depends on what a classifier's labels are: how they are read, encoded, learnt, scored and predicted. */
export interface SupervisedObjective<Name extends string = string> {
  /** What `data.task` calls it. */
  readonly name: Name;
  readonly labelType: 'int32' | 'float32';
  /** Whether a row is simply right or wrong, so that a sample of rows measures a success rate. */
  readonly hasAccuracy: boolean;
  /** Such as "3 classes". */
  describe(schema: LabelSchema): string;
  /** A model gives `[batch, outputs]`, whatever shape those stand for. */
  countOutputs(schema: { readonly classes: readonly string[]; readonly shape: readonly number[] }): number;
  /** Says how many outputs a model needs, in the error about one that has another number. */
  describeOutputs?(schema: LabelSchema): string;
  /** Whether the classes share a softmax, so that one logit can stand for two of them. */
  readonly hasExclusiveClasses: boolean;
  /** Whether each pixel has a label. A model must then give an answer for each, and predictions are masks. */
  readonly isPerPixel?: boolean;
  /** What transformers calls it in a model's config.json. */
  readonly problemType?: string;

  /** The keys of a job's `data` that only this objective takes, and that therefore imply it. */
  readonly dataKeys?: readonly (keyof LabelOptions)[];
  /** Throws if the keys of `data` contradict each other. */
  checkOptions?(options: LabelOptions): void;
  readonly folderFormat?: FolderFormat;
  /** Without this, a row has one class or one number. */
  readonly labelSets?: LabelSetReader;
  /** Only a method that says `fitsCensoredLabels` can train on such labels. */
  readonly censoredLabels?: CensoredLabelReader;
  /** The `data.labels` with which new data is read for a trained model. By default none. */
  listLabelsToRead?(schema: LabelSchema): string[];
  /** The `data.labels` that `covey init` writes, given the user's own. By default the schema's classes. */
  suggestLabels?(schema: LabelSchema, declared: readonly string[] | undefined): readonly string[];
  /** The rounds, method, model and training that `covey init` writes. By default they follow from the features. */
  readonly suggestedSettings?: Readonly<Record<string, unknown>>;

  /** The function that it returns says why a label does not fit the schema, or nothing if it does. */
  createLabelCheck(schema: Pick<LabelSchema, 'classes'>): (label: string) => string | undefined;
  /** Each label has passed that check, or is empty, as that of a row to predict is. */
  encodeLabels(rows: RowLabels, schema: LabelSchema): EncodedLabels;

  /** What trains the model unless the job has `train.loss`. Censored labels have no loss for a row on its own. */
  readonly defaultLoss?: LossDefinition;
  /** The default loss with class weights, smoothing or a focal term. Without this, a job that asks for those is refused. */
  createLoss?(controls: LossControls): Loss;
  /** The weights of `balanced`, from the number of training rows that have each class. */
  balanceClasses?(counts: readonly number[], rows: number): number[];

  /** Reduces large outputs to the `[batch, n]` that scoring needs, on the device. The scores then take that for the outputs. */
  summarizeOutputs?(outputs: Tensor, labels: Tensor): Tensor;
  /** `outputs` are `[rows, outputs]`. */
  score(outputs: HostTensor, labels: EncodedLabels): Score;
  /**
   * Throws if the options do not suit the labels. Only classification and regression leave it out: their scorers are
   * large, so a browser loads them with pooled-scores.ts, once a job needs them.
   */
  createScorer?(schema: LabelSchema, options: BinaryOptions): PooledScorer;
  /** Tells a site's user what the scorer's sums are, unless they are counts of labels with histograms of scores. */
  readonly testSumsDisclosure?: string;

  /** Turns a model's raw outputs into what a user reads: probabilities, or values in the label's own unit. */
  activate(outputs: Tensor, schema: LabelSchema): Tensor;
  /** One row of those. */
  decode(row: readonly number[], schema: LabelSchema): Prediction;
  /** The outputs of an ONNX export, which `addOnnxOutputs` derives from the activated ones. */
  readonly outputNames: readonly string[];
  addOnnxOutputs(onnx: OnnxModelBuilder, activated: string, names: readonly string[], schema: LabelSchema): void;
}
