import { mean, range } from '../shared/math.js';
import type { HostTensor } from '../shared/tensor/tensor.js';
import type { Examples } from './encoding.js';

/** Regression has `rmse`. Classification has `accuracy` and `macroF1`, and `auc` if two classes both occur. */
export type Score = { loss: number; accuracy?: number; macroF1?: number; auc?: number; rmse?: number };

/** The mean F1 of the classes that occur among the labels or the guesses. */
export function macroF1(labels: ArrayLike<number>, predictions: ArrayLike<number>, classes: number): number {
  const truePositives = new Float64Array(classes);
  const occurrences = new Float64Array(classes);
  for (let row = 0; row < labels.length; row++) {
    if (labels[row] === predictions[row]) truePositives[labels[row]]++;
    occurrences[labels[row]]++;
    occurrences[predictions[row]]++;
  }
  return mean(
    range(classes).flatMap((classIndex) =>
      occurrences[classIndex] ? (2 * truePositives[classIndex]) / occurrences[classIndex] : [],
    ),
  );
}

/** The chance that a row of class 1 scores above one of class 0. A tie counts half. NaN unless there are both. */
export function auc(labels: ArrayLike<number>, scores: Float64Array): number {
  const [negatives, positives] = [0, 1].map((label) => scores.filter((_, row) => labels[row] === label).sort());
  let wins = 0;
  let below = 0;
  let notAbove = 0;
  for (const score of positives) {
    while (negatives[below] < score) below++;
    while (negatives[notAbove] <= score) notAbove++;
    wins += (below + notAbove) / 2;
  }
  return wins / (negatives.length * positives.length);
}

/** Scores a model's `outputs`, which are `[rows, classes]`, or `[rows, 1]` in regression. */
export function scoreOutputs({ shape: [rows, width], data }: HostTensor, { labels, unit }: Examples): Score {
  if (unit) {
    const loss = mean(range(rows).map((row) => (data[row] - labels[row]) ** 2));
    return { rmse: unit * Math.sqrt(loss), loss };
  }
  const predictions = new Int32Array(rows);
  let correct = 0;
  let loss = 0;
  for (let row = 0, start = 0; row < rows; row++, start += width) {
    for (let i = 1; i < width; i++) if (data[start + i] > data[start + predictions[row]]) predictions[row] = i;
    const maxLogit = data[start + predictions[row]];
    let sumExp = 0;
    for (let i = 0; i < width; i++) sumExp += Math.exp(data[start + i] - maxLogit);
    loss += Math.log(sumExp) + maxLogit - data[start + labels[row]];
    correct += Number(predictions[row] === labels[row]);
  }
  const margins = () => Float64Array.from(predictions, (_, row) => data[2 * row + 1] - data[2 * row]);
  const rocAuc = width === 2 ? auc(labels, margins()) : Number.NaN;
  return {
    accuracy: correct / rows,
    loss: loss / rows,
    macroF1: macroF1(labels, predictions, width),
    ...(!Number.isNaN(rocAuc) && { auc: rocAuc }),
  };
}
