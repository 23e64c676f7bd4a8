// The result of a fit, and how a model's tensors hold it.

import { type HostTensor, int32, type TensorSpecs, type Tensors } from '../index.js';

/** A saved model has each term's index in this list, so only add to its end. */
const TERM_STATUSES = ['hidden', 'estimated', 'offset', 'constant', 'collinear', 'separation'] as const;
/** And these numbers, in this order. */
const SUMMARY_KEYS = ['sites', 'rows', 'omittedRows', 'outcomeSum', 'iterations', 'logLikelihood'] as const;

export type TermStatus = (typeof TERM_STATUSES)[number];
export type FitSummary = Readonly<Record<(typeof SUMMARY_KEYS)[number], number>>;

export interface Estimates {
  /** In the columns' own units. That of a term which is left out is 0. */
  readonly coefficients: Float64Array;
  readonly standardErrors: Float64Array;
  readonly statuses: readonly TermStatus[];
  readonly summary: FitSummary;
}

// No tensor holds float64, so each such value is kept as its two words.
const getFloat64Spec = (length: number) => ({ dtype: 'int32', shape: [length, 2] }) as const;
const toWords = (values: ArrayLike<number>) =>
  int32(new Int32Array(Float64Array.from(values).buffer), [values.length, 2]);
const fromWords = ({ data }: HostTensor) => new Float64Array(Int32Array.from(data).buffer);

export const getEstimateSpecs = (terms: number): TensorSpecs => ({
  coefficients: getFloat64Spec(terms),
  standardErrors: getFloat64Spec(terms),
  statuses: { dtype: 'int32', shape: [terms] },
  summary: getFloat64Spec(SUMMARY_KEYS.length),
});

export const encodeEstimates = ({ coefficients, standardErrors, statuses, summary }: Estimates): Tensors => ({
  coefficients: toWords(coefficients),
  standardErrors: toWords(standardErrors),
  statuses: int32(statuses.map((status) => TERM_STATUSES.indexOf(status))),
  summary: toWords(SUMMARY_KEYS.map((key) => summary[key])),
});

export function decodeEstimates(weights: Tensors): Estimates {
  const summary = fromWords(weights.summary);
  return {
    coefficients: fromWords(weights.coefficients),
    standardErrors: fromWords(weights.standardErrors),
    statuses: Array.from(weights.statuses.data, (index) => TERM_STATUSES[index]),
    summary: Object.fromEntries(SUMMARY_KEYS.map((key, i) => [key, summary[i]])) as FitSummary,
  };
}

export const isEstimated = (status: TermStatus) => status === 'estimated' || status === 'separation';

/** The rows less the coefficients that were estimated from them. */
export const countResidualDegrees = (rows: number, statuses: readonly TermStatus[]) =>
  rows - statuses.filter(isEstimated).length;
