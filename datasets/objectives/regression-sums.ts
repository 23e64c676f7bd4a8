import { mapValues } from '../../shared/objects.js';
import type { DataSchema } from '../schema.js';
import { estimateFromVariance, toIntervalMetrics, varianceOfMean } from './intervals.js';
import { type BinaryOptions, createZeroSums, type PooledScorer, refuseBinaryOptions } from './test-sums.js';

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

/** The baseline of a forecast, which is that the label stays as it last was. */
const PERSISTENCE_SPECS = { persistenceRows: { length: 1, isCount: true }, squaredPersistenceErrorSum: { length: 1 } };

/** Below this variance, standardised labels differ only by rounding, and R² has no meaning. */
const MIN_LABEL_VARIANCE = 1e-6;

/** Scores a regression through the sums of its errors and labels. */
export function createRegressionScorer({ target, reading }: DataSchema, options: BinaryOptions): PooledScorer {
  refuseBinaryOptions(options, 'the labels call for regression');
  const isForecast = Boolean(reading?.window?.horizon);
  const specs = isForecast ? { ...SPECS, ...PERSISTENCE_SPECS } : SPECS;
  const unit = target?.deviation ?? 1;
  return {
    specs,
    sensitiveMetrics: ['r2'],
    sumRows({ data }, { labels, lastLabels }) {
      const sums = createZeroSums(specs);
      for (const [row, label] of labels.entries()) {
        const error = data[row] - label;
        sums.errorRows[0]++;
        sums.absoluteErrorSum[0] += Math.abs(error);
        sums.squaredErrorSum[0] += error ** 2;
        sums.fourthPowerErrorSum[0] += error ** 4;
        sums.labelSum[0] += label;
        sums.squaredLabelSum[0] += label ** 2;
        if (!lastLabels || Number.isNaN(lastLabels[row])) continue;
        sums.persistenceRows[0]++;
        sums.squaredPersistenceErrorSum[0] += (lastLabels[row] - label) ** 2;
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
          ...(isForecast && {
            persistenceRmse: unit * Math.sqrt(sums.squaredPersistenceErrorSum / sums.persistenceRows),
          }),
        },
      };
    },
  };
}
