import { type DataSchema, type Examples, inputError, readTable, total } from '../index.js';

/** Each row's gradient and Hessian are rounded to multiples of its inverse, so that their sums are exact in any order. */
export const STEPS_PER_UNIT = 2 ** 18;

/** A loss on the sums of the trees, which are called margins. */
export interface BoostingLoss {
  /** How many trees a round grows. */
  readonly marginCount: number;
  /** The model's output that the first margin is. Of two classes, the first keeps a logit of 0. */
  readonly firstOutput: number;
  /** The most that one row adds to a sum of Hessians. */
  readonly maxHessian: number;
  /** The best constant margins. */
  computeBase(classCounts: readonly number[]): number[];
  /** Calls `write` with each row's gradient and Hessian for each margin, in the order of `margins`. */
  differentiate(margins: Float64Array, data: Examples, write: (gradient: number, hessian: number) => void): void;
}

/** A class that no site has yet still needs a finite logit. */
const logCount = (count: number) => Math.log(Math.max(count, 0.5));

const squaredError = ({ mean, deviation }: NonNullable<DataSchema['target']>): BoostingLoss => ({
  marginCount: 1,
  firstOutput: 0,
  maxHessian: 1,
  computeBase: () => [0],
  differentiate(margins, data, write) {
    const { labels } = readTable(data);
    for (let row = 0; row < margins.length; row++) write(margins[row] - (labels[row] - mean) / deviation, 1);
  },
});

const logistic: BoostingLoss = {
  marginCount: 1,
  firstOutput: 1,
  maxHessian: 0.25,
  computeBase: ([negatives, positives]) => [logCount(positives) - logCount(negatives)],
  differentiate(margins, { labels }, write) {
    for (let row = 0; row < margins.length; row++) {
      const probability = 1 / (1 + Math.exp(-margins[row]));
      write(probability - labels[row], probability * (1 - probability));
    }
  },
};

/** As in XGBoost, the Hessian's diagonal is doubled, since all the classes take their steps at once. */
const softmax = (classCount: number): BoostingLoss => ({
  marginCount: classCount,
  firstOutput: 0,
  maxHessian: 0.5,
  computeBase: (counts) => counts.map((count) => logCount(count) - logCount(total(counts))),
  differentiate(margins, { labels }, write) {
    for (let row = 0; row < labels.length; row++) {
      const logits = margins.subarray(row * classCount, (row + 1) * classCount);
      const maxLogit = Math.max(...logits);
      const odds = logits.map((logit) => Math.exp(logit - maxLogit));
      const sum = odds.reduce((a, b) => a + b);
      for (let label = 0; label < classCount; label++) {
        const probability = odds[label] / sum;
        write(probability - Number(label === labels[row]), 2 * probability * (1 - probability));
      }
    }
  },
});

export function chooseLoss({ objective, classes, target }: DataSchema): BoostingLoss {
  if (objective)
    throw inputError(`"boosted-trees" is for classification and regression, and data.task is ${objective}.`);
  if (target) return squaredError(target);
  return classes.length > 2 ? softmax(classes.length) : logistic;
}

/** `[rows, margins, 2]`, in steps. Every Hessian is at least one step, so a bin with rows in it never looks empty. */
export function computeGradients(loss: BoostingLoss, margins: Float64Array, data: Examples): Int32Array {
  const steps = new Int32Array(2 * margins.length);
  let next = 0;
  loss.differentiate(margins, data, (gradient, hessian) => {
    // Only a label that is thousands of deviations from the mean reaches this limit.
    steps[next++] = Math.max(-(2 ** 31), Math.min(2 ** 31 - 1, Math.round(gradient * STEPS_PER_UNIT)));
    steps[next++] = Math.max(1, Math.round(hessian * STEPS_PER_UNIT));
  });
  return steps;
}
