import { isWindowed, type Rows } from '../../datasets/rows.js';
import type { DataSchema } from '../../datasets/schema.js';
import { escapeUntrustedCsvCell } from '../../shared/csv-cell.js';

// A classifier's predictions as CSV, with a line for each row.

/** Enough to tell any two probabilities apart, so that a column of them ranks the rows as the model does. */
const FLOAT32_DIGITS = 9;

type Cell = string | number | readonly string[];
type PredictionRecord = { readonly probabilities?: Readonly<Record<string, number>> };

/** What tells which input a prediction is for, unless its position does. A window is known by its last step. */
export function identifyRow(rows: Rows, row: number): Record<string, string> {
  if (rows.kind !== 'table') return rows.files ? { file: rows.files[row] } : {};
  if (!isWindowed(rows)) return {};
  return {
    ...(rows.entities && { entity: rows.entities[row] }),
    lastStepTime: rows.windows.timeTextOf(rows.origins[row]),
  };
}

/** `classes` are those whose probabilities get a column. */
export function formatPredictions(
  predictions: readonly object[],
  classes: readonly string[],
  { reading }: DataSchema,
): string {
  const formatCell = ([column, value]: [string, Cell]) => {
    if (typeof value === 'number') return column === 'probability' ? value.toFixed(4) : String(value);
    return escapeUntrustedCsvCell(typeof value === 'string' ? value : value.join(reading?.labelSeparator ?? '|'));
  };
  const header = [
    ...Object.keys(predictions[0]).filter((column) => column !== 'probabilities'),
    ...classes.map((label) => escapeUntrustedCsvCell(`probability_${label}`)),
  ];
  const lines = (predictions as PredictionRecord[]).map(({ probabilities = {}, ...prediction }) =>
    [
      ...Object.entries<Cell>(prediction).map(formatCell),
      ...classes.map((label) => Number(probabilities[label].toPrecision(FLOAT32_DIGITS))),
    ].join(),
  );
  return [header.join(), ...lines].join('\n');
}
