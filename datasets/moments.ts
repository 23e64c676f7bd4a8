/** Welford's method, which stays accurate when a mean dwarfs the spread. NaN is passed over. */
export function computeMoments<T>(items: readonly T[], toNumber: (item: T) => number) {
  let numbers = 0;
  let mean = 0;
  let sumSquares = 0;
  for (const item of items) {
    const value = toNumber(item);
    if (Number.isNaN(value)) continue;
    const delta = value - mean;
    mean += delta / ++numbers;
    sumSquares += delta * (value - mean);
  }
  return { numbers, mean, deviation: Math.sqrt(sumSquares / (numbers || 1)) };
}

/** An outlier lies further from the median than this many median absolute deviations: 13 sigma, in normal data. */
const OUTLIER_DISTANCE = 20;

const medianOfSorted = (values: Float32Array) => (values[(values.length - 1) >> 1] + values[values.length >> 1]) / 2;

/**
 * The mean and deviation of the values that are not outliers, with the count of all. Each distinct value counts once
 * toward the median and the spread. So a column that is mostly zeros still has a spread, and a marker such as 999999 is
 * an outlier even if it is common, up to half of the cells.
 */
export function computeRobustMoments<T>(items: readonly T[], toNumber: (item: T) => number) {
  const all = computeMoments(items, toNumber);
  const sorted = Float32Array.from(items, toNumber).sort().subarray(0, all.numbers);
  const distinct = sorted.filter((value, i) => value !== sorted[i - 1]);
  const median = medianOfSorted(distinct);
  const limit = OUTLIER_DISTANCE * medianOfSorted(distinct.map((value) => Math.abs(value - median)).sort());
  const inliers = computeMoments(items, (item) =>
    Math.abs(toNumber(item) - median) > limit ? Number.NaN : toNumber(item),
  );
  const outliers = all.numbers - inliers.numbers;
  return outliers < inliers.numbers ? { ...inliers, numbers: all.numbers, outliers } : { ...all, outliers: 0 };
}
