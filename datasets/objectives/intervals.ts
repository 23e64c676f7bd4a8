// 95% confidence intervals, which take the test rows to be independent.

const Z_95 = 1.959963984540054;

export interface IntervalEstimate {
  readonly value: number;
  readonly low: number;
  readonly high: number;
}

/** A fraction with its Wilson score interval, which holds up near 0 and 1 and on few rows. */
export function estimateFraction(hits: number, rows: number): IntervalEstimate {
  const center = (hits + Z_95 ** 2 / 2) / (rows + Z_95 ** 2);
  const margin = (Z_95 * Math.sqrt((hits * (rows - hits)) / rows + Z_95 ** 2 / 4)) / (rows + Z_95 ** 2);
  return { value: hits / rows, low: Math.max(0, center - margin), high: Math.min(1, center + margin) };
}

/** A value from 0 to `max` with its normal interval. Rows that do not vary, as with an AUC of 1, give none. */
export function estimateFromVariance(value: number, variance: number, max = Infinity): IntervalEstimate {
  const margin = variance > 0 ? Z_95 * Math.sqrt(variance) : Number.NaN;
  return { value, low: Math.max(0, value - margin), high: Math.min(max, value + margin) };
}

/** The variance of the mean of `rows` values. NaN for fewer than two. */
export const varianceOfMean = (sum: number, sumOfSquares: number, rows: number) =>
  rows < 2 ? Number.NaN : (sumOfSquares / rows - (sum / rows) ** 2) / (rows - 1);

/** The metrics `NAME`, `NAMELow` and `NAMEHigh`. */
export const toIntervalMetrics = (name: string, { value, low, high }: IntervalEstimate) => ({
  [name]: value,
  [`${name}Low`]: low,
  [`${name}High`]: high,
});
