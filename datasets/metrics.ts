import { mean, range } from '../shared/records.js';
import type { HostTensor } from '../shared/tensor.js';
import type { Examples } from './encoding.js';

/** Regression has `rmse`. Classification has `accuracy` and `macroF1`, and `auc` if two classes both occur. */
export type Score = { loss: number; accuracy?: number; macroF1?: number; auc?: number; rmse?: number };

/** The mean F1 of the classes that occur among the labels or the guesses. */
export function macroF1(labels: ArrayLike<number>, guesses: ArrayLike<number>, classes: number): number {
  const hits = new Float64Array(classes);
  const mentions = new Float64Array(classes);
  for (let row = 0; row < labels.length; row++) {
    if (labels[row] === guesses[row]) hits[labels[row]]++;
    mentions[labels[row]]++;
    mentions[guesses[row]]++;
  }
  return mean(range(classes).flatMap((each) => (mentions[each] ? (2 * hits[each]) / mentions[each] : [])));
}

/** The chance that a row of class 1 scores above one of class 0. A tie counts half. NaN unless there are both. */
export function auc(labels: ArrayLike<number>, scores: Float64Array): number {
  const [lows, highs] = [0, 1].map((label) => scores.filter((_, row) => labels[row] === label).sort());
  let [wins, below, notAbove] = [0, 0, 0];
  for (const score of highs) {
    while (lows[below] < score) below++;
    while (lows[notAbove] <= score) notAbove++;
    wins += (below + notAbove) / 2;
  }
  return wins / (lows.length * highs.length);
}

/** Scores a model's `outputs`, which are `[rows, classes]`, or `[rows, 1]` in regression. */
export function scoreOutputs({ shape: [rows, width], data }: HostTensor, { labels, unit }: Examples): Score {
  if (unit) {
    const loss = mean(range(rows).map((row) => (data[row] - labels[row]) ** 2));
    return { rmse: unit * Math.sqrt(loss), loss };
  }
  const guesses = new Int32Array(rows);
  let [correct, loss] = [0, 0];
  for (let row = 0, start = 0; row < rows; row++, start += width) {
    for (let i = 1; i < width; i++) if (data[start + i] > data[start + guesses[row]]) guesses[row] = i;
    const largest = data[start + guesses[row]];
    let sum = 0;
    for (let i = 0; i < width; i++) sum += Math.exp(data[start + i] - largest);
    loss += Math.log(sum) + largest - data[start + labels[row]];
    correct += Number(guesses[row] === labels[row]);
  }
  const margins = () => Float64Array.from(guesses, (_, row) => data[2 * row + 1] - data[2 * row]);
  const area = width === 2 ? auc(labels, margins()) : Number.NaN;
  return {
    accuracy: correct / rows,
    loss: loss / rows,
    macroF1: macroF1(labels, guesses, width),
    ...(!Number.isNaN(area) && { auc: area }),
  };
}
