import { mean, range, total } from '../../shared/math.js';
import { SettingError } from '../../shared/settings.js';
import type { HostTensor } from '../../shared/tensor/tensor.js';
import { countClasses, normalizeTag, parseLabelSet } from '../label-sets.js';
import { auc } from '../metrics.js';
import { BATCH } from '../symbolic-batch-size.js';
import { normalizeCategory } from '../tables/cells.js';
import { parseLabelList } from '../tables/label-lists.js';
import { balanceIndependentLabels, type LossControls, sigmoidCrossEntropy } from './cross-entropy.js';
import { estimateFraction, toIntervalMetrics } from './intervals.js';
import type { LabelOptions, LabelSchema, RowLabels } from './label-inputs.js';
import type { Loss } from './loss.js';
import type { EncodedLabels, LabelSetReader, SupervisedObjective } from './objective.js';
import { computeAreas, findScoreBin, SCORE_BINS } from './score-histogram.js';
import {
  type BinaryOptions,
  createZeroSums,
  type PooledScorer,
  refuseBinaryOptions,
  sumValues,
  type TestSums,
} from './test-sums.js';

/** Each label has two histograms, so they are coarser than those of a binary classifier. */
const BINS = SCORE_BINS / 8;

const createLoss =
  (controls: LossControls): Loss =>
  (logits, labels) =>
    sigmoidCrossEntropy(logits, labels, controls).mean({ axis: 1 });

/** `[rows, classes]`, of 0 and 1. */
function readTargets({ shape: [rows, width] }: HostTensor, { labelTensor }: EncodedLabels): Int32Array {
  const targets = new Int32Array(rows * width);
  for (let row = 0; row < rows; row++) labelTensor?.write(row, targets, row * width);
  return targets;
}

/** A label is predicted if its probability is above a half. */
function countOutcomes({ shape: [, width], data }: HostTensor, targets: Int32Array): TestSums {
  const [labelCounts, predictionCounts, correctCounts] = range(3).map(() => new Float64Array(width));
  for (const [i, target] of targets.entries()) {
    const predicted = Number(data[i] > 0);
    labelCounts[i % width] += target;
    predictionCounts[i % width] += predicted;
    correctCounts[i % width] += target * predicted;
  }
  return { labelCounts, predictionCounts, correctCounts };
}

/** The mean over the labels for which a metric is defined. */
const averageOverLabels = (count: number, compute: (label: number) => number) =>
  mean(range(count).map(compute).filter(Number.isFinite));

function computeF1({ labelCounts, predictionCounts, correctCounts }: TestSums) {
  const computeLabelF1 = (label: number) => (2 * correctCounts[label]) / (labelCounts[label] + predictionCounts[label]);
  return {
    microF1: (2 * sumValues(correctCounts)) / (sumValues(labelCounts) + sumValues(predictionCounts)),
    macroF1: averageOverLabels(labelCounts.length, computeLabelF1),
  };
}

function computeMacroAuc({ shape: [rows, width], data }: HostTensor, targets: Int32Array): number {
  const getColumn = (values: ArrayLike<number>, label: number) =>
    Float64Array.from(range(rows), (row) => values[row * width + label]);
  return averageOverLabels(width, (label) => auc(getColumn(targets, label), getColumn(data, label)));
}

function checkOptions({ label, labels, labelColumns, labelSeparator }: LabelOptions): void {
  if (labelColumns && (label || labelSeparator))
    throw new SettingError(
      ['data', 'labelColumns'],
      'data.label and data.labelSeparator are for a single column. Remove them.',
    );
  if (labelColumns && labels && String(labels) !== String(labelColumns))
    throw new SettingError(['data', 'labels'], 'the labels are those of data.labelColumns. Remove it.');
  if (labels && new Set(labels.map(normalizeCategory)).size < labels.length)
    throw new SettingError(['data', 'labels'], 'two differ only in letter case, which does not tell tags apart.');
}

/**
 * Tags that the job does not declare are free text, and so are withheld as a column's categories are: unless `minCount`
 * entities have them. With no entities, each row is one.
 */
function listRareTags({ labels, entities }: RowLabels, { labels: declared, minCount }: LabelOptions): string[] {
  if (declared) return [];
  const holders = new Map<string, Set<string | number>>();
  for (const [row, label] of labels.entries()) {
    for (const name of parseLabelSet(label)) {
      const known = holders.get(normalizeTag(name)) ?? new Set();
      if (known.size < minCount) holders.set(normalizeTag(name), known.add(entities?.[row] ?? row));
    }
  }
  return [...countClasses(labels).keys()].filter((name) => (holders.get(normalizeTag(name))?.size ?? 0) < minCount);
}

const tags: LabelSetReader = {
  parseCell: (cell, { labelSeparator }) => parseLabelList(cell, labelSeparator),
  parseImageExample({ label }, _, { labelSeparator }) {
    if (label === undefined) return { problem: 'it has no "label"' };
    const parsed = parseLabelList(label, labelSeparator);
    return 'problem' in parsed ? { problem: `in "label", ${parsed.problem.slice(0, -1)}` } : parsed;
  },
  listReportedClasses(train, allLabels, options) {
    const rare = new Set(listRareTags(train, options));
    // A tag that only test rows have is as rare as can be.
    return [...countClasses(options.labels ? allLabels : train.labels).keys()].filter((name) => !rare.has(name));
  },
  listRareClasses: listRareTags,
  listIgnoredClasses(labels, { classes }) {
    const known = new Set(classes.map(normalizeTag));
    return [...countClasses(labels).keys()].filter((name) => !known.has(normalizeTag(name)));
  },
  tooFewClassesMessage:
    'Fewer than two labels recur in enough rows of a site. Check data.label and data.labelSeparator, or list them in data.labels.',
};

/** Each row has any number of the schema's classes, and the model gives a logit for each class. */
export const multilabel: SupervisedObjective<'multilabel'> = {
  name: 'multilabel',
  labelType: 'float32',
  hasAccuracy: false,
  describe: ({ classes }) => `any of ${classes.length} labels`,
  countOutputs: ({ classes }) => classes.length,
  hasExclusiveClasses: false,
  problemType: 'multi_label_classification',

  dataKeys: ['labelColumns', 'labelSeparator'],
  checkOptions,
  labelSets: tags,
  // Rare tags are no classes, and a job that listed the others would refuse the rows that have them.
  suggestLabels: ({ classes }, declared) => (declared ? classes : []),

  // A label that the run lacks, such as a rare one, leaves the row's other labels as good as before.
  createLabelCheck: () => () => undefined,
  encodeLabels({ labels }, { classes }) {
    const indices = new Map(classes.map((name, index) => [normalizeTag(name), index]));
    const present = labels.map((label) =>
      parseLabelSet(label).flatMap((name) => indices.get(normalizeTag(name)) ?? []),
    );
    return {
      labels: new Float32Array(0),
      labelTensor: {
        shape: [classes.length],
        write(row, target, offset) {
          for (const index of present[row]) target[offset + index] = 1;
        },
      },
    };
  },

  defaultLoss: { name: 'binary-cross-entropy', objective: 'multilabel', loss: createLoss({}) },
  createLoss,
  balanceClasses: balanceIndependentLabels,
  score(outputs, labels) {
    const [rows, width] = outputs.shape;
    const targets = readTargets(outputs, labels);
    const wrongRows = new Set<number>();
    let lossSum = 0;
    for (const [i, target] of targets.entries()) {
      const logit = outputs.data[i];
      lossSum += Math.max(logit, 0) - logit * target + Math.log1p(Math.exp(-Math.abs(logit)));
      if (Number(logit > 0) !== target) wrongRows.add(Math.floor(i / width));
    }
    const { macroF1 } = computeF1(countOutcomes(outputs, targets));
    const macroAuc = computeMacroAuc(outputs, targets);
    return {
      accuracy: (rows - wrongRows.size) / rows,
      loss: lossSum / targets.length,
      ...(!Number.isNaN(macroF1) && { macroF1 }),
      ...(!Number.isNaN(macroAuc) && { auc: macroAuc }),
    };
  },
  createScorer,

  activate: (logits) => logits.sigmoid(),
  decode: (probabilities, { classes }) => ({ labels: classes.filter((_, index) => probabilities[index] > 0.5) }),
  outputNames: ['probabilities'],
  addOnnxOutputs(onnx, probabilities, [name], { classes }) {
    onnx.output(name, probabilities, 'float32', [BATCH, classes.length]);
  },
};

/** Scores logits through three counts and two histograms of scores for each label. */
function createScorer({ classes: { length: width } }: LabelSchema, options: BinaryOptions): PooledScorer {
  refuseBinaryOptions(options, 'a row may have several labels');
  const counts = { length: width, isCount: true };
  const histograms = { length: width * BINS, isCount: true, isSensitive: true };
  const histogramSpecs = { negativeScores: histograms, positiveScores: histograms };
  const computeAuc = ({ negativeScores, positiveScores }: TestSums, select: (bins: Float64Array) => Float64Array) =>
    computeAreas({ negatives: select(negativeScores), positives: select(positiveScores) }).auc;
  const selectLabel = (label: number) => (bins: Float64Array) => bins.subarray(label * BINS, (label + 1) * BINS);
  const addUpLabels = (bins: Float64Array) =>
    Float64Array.from(range(BINS), (bin) => total(range(width).map((label) => bins[label * BINS + bin])));
  return {
    specs: { labelCounts: counts, predictionCounts: counts, correctCounts: counts, ...histogramSpecs },
    sensitiveMetrics: ['auc', 'microAuc'],
    sumRows(outputs, labels) {
      const targets = readTargets(outputs, labels);
      const sums = createZeroSums(histogramSpecs);
      for (const [i, target] of targets.entries()) {
        const bin = Math.floor((findScoreBin(outputs.data[i]) * BINS) / SCORE_BINS);
        (target ? sums.positiveScores : sums.negativeScores)[(i % width) * BINS + bin]++;
      }
      return { ...countOutcomes(outputs, targets), ...sums };
    },
    scoreSums: (sums, totals) => ({
      metrics: {
        ...toIntervalMetrics('accuracy', estimateFraction(totals.correctRows, totals.rows)),
        loss: totals.lossSum / totals.rows,
        ...computeF1(sums),
        auc: averageOverLabels(width, (label) => computeAuc(sums, selectLabel(label))),
        microAuc: computeAuc(sums, addUpLabels),
      },
    }),
    computeExactMetrics: (outputs, labels) => ({
      microAuc: auc(readTargets(outputs, labels), Float64Array.from(outputs.data)),
    }),
  };
}
