// What `glm` and `cox` each supply. The rest of this folder is common to both.

import * as z from 'zod';
import { type Examples, nameSchema, type OnnxModelBuilder } from '../index.js';
import type { RowReader, Term } from './terms.js';

export const regressionOptions = z.strictObject({
  /** The mean loss of a row gains `l2 / 2` times the square of each coefficient, measured in its term's deviations. */
  l2: z.number().min(0).max(1e6).default(0),
  /** By a column's name, the category that its others are compared with. By default the first in alphabetical order. */
  reference: z.record(z.string(), nameSchema).default({}),
  maxIterations: z.int().min(1).max(1000).default(100),
});

export type RegressionOptions = z.output<typeof regressionOptions>;

/** The negative log-likelihood of some rows with its derivatives. Those of several sites add up. */
export interface Derivatives {
  readonly loss: number;
  readonly gradient: Float64Array;
  /** Its lower triangle. */
  readonly hessian: Float64Array;
}

/** The rows of one site that take part in a fit. */
export interface SiteRows {
  readonly data: Examples;
  readonly rows: readonly number[];
  readonly readRow: RowReader;
}

export interface RegressionModel {
  /** Such as "Logistic regression of disease = 1". */
  readonly title: string;
  /** The first is the intercept. */
  readonly terms: readonly Term[];
  /** The index of a term whose coefficient is fixed at 1. */
  readonly offset?: number;
  /** Each site has a baseline of its own, which takes the place of the intercept. */
  readonly isStratified?: boolean;
  /** What the exponential of a coefficient is called, if it has a meaning. */
  readonly ratioName?: string;
  /** What an outcome of 1 is called, if each row's is 0 or 1. */
  readonly eventName?: string;
  /** Only of least squares: the mean and deviation by which its outcomes are standardised. */
  readonly target?: { readonly mean: number; readonly deviation: number };

  readOutcomes(data: Examples): Float64Array;
  /** The intercept that fits outcomes with this mean. It is not finite if they leave nothing to estimate. */
  fitIntercept(meanOutcome: number): number;
  /** `coefficients` are those of the scaled terms. */
  sumDerivatives(site: SiteRows, coefficients: Float64Array): Derivatives;

  /** From a row's linear predictor to the outputs that a network would give for it. */
  toOutputs(linearPredictor: number): number[];
  /** The same in ONNX, from `[batch, 1]`. */
  addOutputNodes(onnx: OnnxModelBuilder, linearPredictor: string): string;
}
