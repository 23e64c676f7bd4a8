import { formatNameList } from '../../shared/format.js';
import { argmax, mean, range, total } from '../../shared/math.js';
import { SettingError } from '../../shared/settings.js';
import type { HostTensor } from '../../shared/tensor/tensor.js';
import type { DataSchema } from '../schema.js';
import { normalizeLabel } from '../tables/cells.js';
import { estimateFraction, toIntervalMetrics } from './intervals.js';
import type { EncodedLabels } from './objective.js';
import { buildExactHistogram, computeAreas, findScoreBin, SCORE_BINS, traceRocCurve } from './score-histogram.js';
import {
  type BinaryOptions,
  createZeroSums,
  type PooledScorer,
  refuseBinaryOptions,
  type SumSpec,
  sumValues,
  type TestScores,
  type TestSums,
  type TestTotals,
} from './test-sums.js';

/** The matrix grows with the square of the classes, and no metric needs more than the three counts of each class. */
const MAX_CONFUSION_CLASSES = 64;
const CALIBRATION_BINS = 10;
const DEFAULT_THRESHOLD = 0.5;

/** The classes, and with two of them, which is positive and from what probability on. */
interface Scoring {
  readonly classes: readonly string[];
  readonly binary?: { readonly positive: number; readonly threshold: number };
}

function resolveScoring(classes: readonly string[], options: BinaryOptions): Scoring {
  if (classes.length !== 2) {
    refuseBinaryOptions(options, `the data has ${classes.length}`);
    return { classes };
  }
  const { positive: label = classes[1], threshold = DEFAULT_THRESHOLD } = options;
  const positive = classes.map(normalizeLabel).indexOf(normalizeLabel(label));
  if (positive < 0)
    throw new SettingError(['evaluate', 'positive'], `"${label}" is not among the labels: ${formatNameList(classes)}.`);
  return { classes, binary: { positive, threshold } };
}

function listSpecs({ classes: { length: classCount }, binary }: Scoring): Record<string, SumSpec> {
  const histogram = { length: SCORE_BINS, isCount: true, isSensitive: true };
  return {
    labelCounts: { length: classCount, isCount: true },
    predictionCounts: { length: classCount, isCount: true },
    correctCounts: { length: classCount, isCount: true },
    ...(classCount <= MAX_CONFUSION_CLASSES && { confusion: { length: classCount ** 2, isCount: true } }),
    ...(binary && {
      /** True negatives, false positives, false negatives and true positives. */
      thresholdCounts: { length: 4, isCount: true },
      negativeScores: histogram,
      positiveScores: histogram,
    }),
    calibrationRows: { length: CALIBRATION_BINS, isCount: true, isSensitive: true },
    calibrationHits: { length: CALIBRATION_BINS, isCount: true, isSensitive: true },
    calibrationProbabilities: { length: CALIBRATION_BINS, isSensitive: true },
    brierSum: { length: 1, isSensitive: true },
  };
}

function softmax(logits: number[]): number[] {
  const maxLogit = logits[argmax(logits)];
  const exponentials = logits.map((logit) => Math.exp(logit - maxLogit));
  const sum = total(exponentials);
  return exponentials.map((exponential) => exponential / sum);
}

const getLogOdds = ({ shape: [, width], data }: HostTensor, row: number, positive: number) =>
  data[row * width + positive] - data[row * width + 1 - positive];

function sumRows(scoring: Scoring, outputs: HostTensor, { labels }: EncodedLabels): TestSums {
  const { classes, binary } = scoring;
  const sums = createZeroSums(listSpecs(scoring));
  const [, width] = outputs.shape;
  for (const [row, label] of labels.entries()) {
    const logits = Array.from(outputs.data.subarray(row * width, (row + 1) * width));
    const predicted = argmax(logits);
    sums.labelCounts[label]++;
    if (predicted === label) sums.correctCounts[label]++;
    // An imported network may have more outputs than the data has classes. Such a prediction is wrong, and of no class.
    if (predicted < classes.length) {
      sums.predictionCounts[predicted]++;
      if (sums.confusion) sums.confusion[label * classes.length + predicted]++;
    }

    const probabilities = softmax(logits.slice(0, classes.length));
    const calibrated = binary?.positive ?? argmax(probabilities);
    const probability = probabilities[calibrated];
    const isHit = Number(label === calibrated);
    const bin = Math.max(0, Math.ceil(probability * CALIBRATION_BINS) - 1);
    sums.calibrationRows[bin]++;
    sums.calibrationHits[bin] += isHit;
    sums.calibrationProbabilities[bin] += probability;
    if (binary) {
      sums.brierSum[0] += (probability - isHit) ** 2;
      sums.thresholdCounts[2 * isHit + Number(probability >= binary.threshold)]++;
      const histogram = isHit ? sums.positiveScores : sums.negativeScores;
      histogram[findScoreBin(getLogOdds(outputs, row, binary.positive))]++;
    } else {
      sums.brierSum[0] += total(probabilities.map((each, index) => (each - Number(index === label)) ** 2));
    }
  }
  return sums;
}

/** F1 is averaged over the classes that occur among labels or predictions, and recall over those among labels. */
function scoreClasses({ labelCounts, predictionCounts, correctCounts }: TestSums) {
  const averageOverClasses = (compute: (index: number) => number) =>
    mean(range(labelCounts.length).map(compute).filter(Number.isFinite));
  return {
    macroF1: averageOverClasses((index) => (2 * correctCounts[index]) / (labelCounts[index] + predictionCounts[index])),
    balancedAccuracy: averageOverClasses((index) => correctCounts[index] / labelCounts[index]),
  };
}

function scoreTwoClasses({ thresholdCounts, negativeScores, positiveScores }: TestSums) {
  const [trueNegatives, falsePositives, falseNegatives, truePositives] = thresholdCounts;
  return {
    ...computeAreas({ negatives: negativeScores, positives: positiveScores }),
    ...toIntervalMetrics('sensitivity', estimateFraction(truePositives, truePositives + falseNegatives)),
    ...toIntervalMetrics('specificity', estimateFraction(trueNegatives, trueNegatives + falsePositives)),
  };
}

function scoreSums({ classes, binary }: Scoring, sums: TestSums, totals: TestTotals): TestScores {
  const calibratedRows = sumValues(sums.calibrationRows);
  const calibration = Array.from(sums.calibrationRows, (rows, bin) => ({
    rows,
    predicted: sums.calibrationProbabilities[bin] / rows,
    observed: sums.calibrationHits[bin] / rows,
  })).filter(({ rows }) => rows > 0);
  const gaps = calibration.map(({ rows, predicted, observed }) => rows * Math.abs(predicted - observed));
  const hasConfusion = sums.confusion && sumValues(sums.confusion) > 0;
  const rocPoints = binary && traceRocCurve({ negatives: sums.negativeScores, positives: sums.positiveScores });
  const getConfusionRow = (label: number) =>
    Array.from(sums.confusion.subarray(label * classes.length, (label + 1) * classes.length));
  return {
    metrics: {
      ...toIntervalMetrics('accuracy', estimateFraction(totals.correctRows, totals.rows)),
      loss: totals.lossSum / totals.rows,
      ...scoreClasses(sums),
      ...(binary && scoreTwoClasses(sums)),
      brier: sums.brierSum[0] / calibratedRows,
      calibrationError: total(gaps) / calibratedRows,
    },
    tables: {
      ...(hasConfusion && { confusion: { classes, counts: range(classes.length).map(getConfusionRow) } }),
      ...(calibratedRows > 0 && { calibration }),
      ...(binary && rocPoints && { roc: { positive: classes[binary.positive], points: rocPoints } }),
    },
  };
}

/** Scores logits through confusion counts and histograms of scores. Throws if the options do not suit the classes. */
export function createClassificationScorer({ classes }: DataSchema, options: BinaryOptions): PooledScorer {
  const scoring = resolveScoring(classes, options);
  const { binary } = scoring;
  return {
    specs: listSpecs(scoring),
    sensitiveMetrics: [...(binary ? ['auc', 'prAuc'] : []), 'brier', 'calibrationError'],
    sumRows: (outputs, labels) => sumRows(scoring, outputs, labels),
    scoreSums: (sums, totals) => scoreSums(scoring, sums, totals),
    computeExactMetrics(outputs, { labels }) {
      if (!binary) return {};
      const logOdds = Float64Array.from(labels, (_, row) => getLogOdds(outputs, row, binary.positive));
      return computeAreas(buildExactHistogram(logOdds, (row) => labels[row] === binary.positive));
    },
  };
}
