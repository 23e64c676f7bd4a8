import type { ScoreTables } from '../datasets/objectives/test-sums.js';

// The cells of the tables that both the terminal and the pages show. The first row is the header.

export const listConfusionRows = ({ classes, counts }: NonNullable<ScoreTables['confusion']>): string[][] => [
  ['label \\ predicted', ...classes],
  ...counts.map((row, label) => [classes[label], ...row.map(String)]),
];

export const listCalibrationRows = (calibration: NonNullable<ScoreTables['calibration']>): string[][] => [
  ['mean probability', 'observed', 'rows'],
  ...calibration.map(({ rows, predicted, observed }) => [predicted.toFixed(3), observed.toFixed(3), String(rows)]),
];
