import { mean, range } from '../shared/math.js';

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
