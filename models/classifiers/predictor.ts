import * as z from 'zod';
import type { Examples } from '../../datasets/encoding.js';
import type { DataSchema } from '../../datasets/schema.js';
import type { OnnxModelBuilder } from '../../kernels/cpu/onnx-builder.js';
import type { HostTensor, TensorSpecs, Tensors } from '../../shared/tensor/tensor.js';

/** What a model has learnt, for people to read, such as its coefficients. */
export interface ModelTable {
  /** It is saved beside the model as `NAME.csv`. */
  readonly name: string;
  readonly columns: readonly string[];
  readonly rows: readonly (readonly (string | number | null)[])[];
  /** Sentences that are printed below it. */
  readonly notes?: readonly string[];
}

/** A model of a table that is no neural network, such as boosted trees. Its method defines it, and it runs on the host. */
export interface Predictor {
  /** What the method's `model` returns. */
  readonly tensors: TensorSpecs;
  /** Whether the first axis of each tensor may have any length. */
  readonly grows?: boolean;
  /** Says what is wrong with weights that have the right shapes and are finite, if anything is. */
  findProblem?(weights: Tensors): string | undefined;
  /** `[rows, outputs]`, as a network would give them: a logit for each class, or the standardised label. */
  computeOutputs(weights: Tensors, data: Examples): HostTensor;
  /**
   * Adds the same function to an ONNX model, and returns the name of its result. `input` is float32 `[batch, columns]`, with
   * the values that `readTable` gives.
   */
  addOnnxNodes(onnx: OnnxModelBuilder, weights: Tensors, input: string): string;
  describe?(weights: Tensors): ModelTable[];
}

/** The part of a method's definition that its saved models need. */
export interface PredictorMethod {
  readonly name: string;
  readonly version: number;
  predictor?(setup: { options: Record<string, unknown>; schema: DataSchema }): Predictor;
}

/** Finds a method among the built-ins and the plugins. */
export type MethodFinder = (name: string) => Promise<PredictorMethod | undefined>;

/** Covey fills this in when it saves such a model. A job has it only to evaluate one. */
export const predictorModelSchema = z.strictObject({
  name: z.literal('predictor'),
  from: z.string().min(1).optional(),
  method: z.looseObject({ name: z.string() }),
  version: z.int().positive(),
});

export type PredictorOptions = z.output<typeof predictorModelSchema>;
