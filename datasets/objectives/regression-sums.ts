import { mapValues } from '../../shared/objects.js';
import { SettingError } from '../../shared/settings.js';
import type { DataSchema } from '../schema.js';
import { estimateFromVariance, toIntervalMetrics, varianceOfMean } from './intervals.js';
import { type BinaryOptions, createZeroSums, type PooledScorer } from './test-sums.js';

// Labels and errors are summed in standardised form, which keeps them within the range of a secure sum.
const SPECS = {
  errorRows: { length: 1, isCount: true },
  absoluteErrorSum: { length: 1 },
  squaredErrorSum: { length: 1 },
  /** For the interval of the RMSE. */
  fourthPowerErrorSum: { length: 1 },
  /** R² compares errors with the spread of the labels, so it has sums of both over the same rows. */
  labelRows: { length: 1, isCount: true, isSensitive: true },
  labelSum: { length: 1, isSensitive: true },
  squaredLabelSum: { length: 1, isSensitive: true },
  squaredResidualSum: { length: 1, isSensitive: true },
};

/** Below this variance, standardised labels differ only by rounding, and R² has no meaning. */
const MIN_LABEL_VARIANCE = 1e-6;

/** Scores a regression through the sums of its errors and labels. */
export function createRegressionScorer({ target }: DataSchema, options: BinaryOptions): PooledScorer {
  const key = (['positive', 'threshold'] as const).find((each) => options[each] !== undefined);
  if (key) throw new SettingError(['evaluate', key], 'it needs two classes, and the labels call for regression.');
  const unit = target?.deviation ?? 1;
  return {
    specs: SPECS,
    sensitiveMetrics: ['r2'],
    sumRows({ data }, { labels }) {
      const sums = createZeroSums(SPECS);
      for (const [row, label] of labels.entries()) {
        const error = data[row] - label;
        sums.errorRows[0]++;
        sums.absoluteErrorSum[0] += Math.abs(error);
        sums.squaredErrorSum[0] += error ** 2;
        sums.fourthPowerErrorSum[0] += error ** 4;
        sums.labelSum[0] += label;
        sums.squaredLabelSum[0] += label ** 2;
      }
      return { ...sums, labelRows: sums.errorRows, squaredResidualSum: sums.squaredErrorSum };
    },
    scoreSums(testSums, totals) {
      const sums = mapValues(testSums, ([value]) => value);
      const loss = totals.lossSum / totals.rows;
      const lossVariance = varianceOfMean(sums.squaredErrorSum, sums.fourthPowerErrorSum, sums.errorRows);
      const rmse = toIntervalMetrics('rmse', estimateFromVariance(loss, lossVariance));
      const maeVariance = varianceOfMean(sums.absoluteErrorSum, sums.squaredErrorSum, sums.errorRows);
      const mae = toIntervalMetrics('mae', estimateFromVariance(sums.absoluteErrorSum / sums.errorRows, maeVariance));
      const labelVariance = sums.squaredLabelSum / sums.labelRows - (sums.labelSum / sums.labelRows) ** 2;
      const unexplained = sums.squaredResidualSum / sums.labelRows / labelVariance;
      return {
        metrics: {
          ...mapValues(rmse, (value) => unit * Math.sqrt(value)),
          loss,
          ...mapValues(mae, (value) => unit * value),
          r2: labelVariance > MIN_LABEL_VARIANCE ? 1 - unexplained : Number.NaN,
        },
      };
    },
  };
}
