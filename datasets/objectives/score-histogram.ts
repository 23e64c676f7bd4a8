import { estimateFromVariance, toIntervalMetrics, varianceOfMean } from './intervals.js';
import { type RocPoint, sumValues } from './test-sums.js';

// The Python client bins in the same way, so these numbers are part of the protocol.
export const SCORE_BINS = 4096;
const LOG_ODDS_SCALE = 0.5;
const MAX_LOG_ODDS = 64;

/**
 * Bins are even in asinh of the log-odds. They are narrow near 0, where an untrained model puts every row, and still
 * tell apart the rows of a confident model, whose probabilities all round to 0 or 1.
 */
export function findScoreBin(logOdds: number): number {
  const position = Math.asinh(logOdds / LOG_ODDS_SCALE) / Math.asinh(MAX_LOG_ODDS / LOG_ODDS_SCALE);
  return Math.min(SCORE_BINS - 1, Math.max(0, Math.floor(((position + 1) * SCORE_BINS) / 2)));
}

/** The number of rows of each class in each bin, from the lowest score up. The rows of one bin count as tied. */
export interface ScoreHistogram {
  readonly negatives: Float64Array;
  readonly positives: Float64Array;
}

/** A histogram with a bin for each distinct score, which loses nothing. */
export function buildExactHistogram(scores: Float64Array, isPositive: (row: number) => boolean): ScoreHistogram {
  const bins = new Map([...new Set(scores.toSorted())].map((score, bin) => [score, bin]));
  const histogram = { negatives: new Float64Array(bins.size), positives: new Float64Array(bins.size) };
  for (const [row, score] of scores.entries())
    histogram[isPositive(row) ? 'positives' : 'negatives'][bins.get(score) as number]++;
  return histogram;
}

/** For each row of `counts`, the fraction of `others` that score lower. Returns the mean of those, and its variance. */
function summarizePlacements(counts: Float64Array, others: Float64Array) {
  const rows = sumValues(counts);
  const otherRows = sumValues(others);
  let othersBelow = 0;
  let sum = 0;
  let sumOfSquares = 0;
  for (let bin = 0; bin < counts.length; bin++) {
    const placement = othersBelow + others[bin] / 2;
    sum += counts[bin] * placement;
    sumOfSquares += counts[bin] * placement ** 2;
    othersBelow += others[bin];
  }
  return { mean: sum / (rows * otherRows), variance: varianceOfMean(sum, sumOfSquares, rows) / otherRows ** 2 };
}

/** The mean, over the positive rows, of the precision at each one's score. */
function computeAveragePrecision({ negatives, positives }: ScoreHistogram): number {
  let truePositives = 0;
  let falsePositives = 0;
  let sum = 0;
  for (let bin = positives.length - 1; bin >= 0; bin--) {
    truePositives += positives[bin];
    falsePositives += negatives[bin];
    if (positives[bin] > 0) sum += (positives[bin] * truePositives) / (truePositives + falsePositives);
  }
  return falsePositives > 0 ? sum / truePositives : Number.NaN;
}

/** Points of a ROC curve are this far apart along it, so it has at most about 80. */
const ROC_STEP = 0.025;

/** The ROC curve, thinned since every round stores one. Nothing, unless both classes occur. */
export function traceRocCurve({ negatives, positives }: ScoreHistogram): RocPoint[] | undefined {
  const negativeRows = sumValues(negatives);
  const positiveRows = sumValues(positives);
  if (negativeRows === 0 || positiveRows === 0) return undefined;
  const corners: RocPoint[] = [[0, 0]];
  let falsePositives = 0;
  let truePositives = 0;
  for (let bin = positives.length - 1; bin >= 0; bin--) {
    if (negatives[bin] + positives[bin] === 0) continue;
    falsePositives += negatives[bin];
    truePositives += positives[bin];
    corners.push([falsePositives / negativeRows, truePositives / positiveRows]);
  }
  // The last corner in each stretch of the curve is kept, so a long straight piece begins where it should.
  const findStretch = ([x, y]: RocPoint) => Math.ceil((x + y) / ROC_STEP);
  const round = (rate: number) => Math.round(rate * 1e4) / 1e4;
  return corners
    .filter((corner, i) => i === corners.length - 1 || findStretch(corner) < findStretch(corners[i + 1]))
    .map(([x, y]) => [round(x), round(y)]);
}

/** The area under the ROC curve with DeLong's interval, and that under the precision-recall curve. Both need both classes. */
export function computeAreas(histogram: ScoreHistogram): Record<string, number> {
  const ofPositives = summarizePlacements(histogram.positives, histogram.negatives);
  const ofNegatives = summarizePlacements(histogram.negatives, histogram.positives);
  return {
    ...toIntervalMetrics('auc', estimateFromVariance(ofPositives.mean, ofPositives.variance + ofNegatives.variance, 1)),
    prAuc: computeAveragePrecision(histogram),
  };
}
