import type { ModelTable } from '../models/classifiers/predictor.js';
import { pluralize } from '../shared/format.js';
import { toPrintableLine } from '../shared/printable.js';
import { formatTable } from './format.js';
import type { Output } from './output.js';

const MAX_PRINTED_ROWS = 40;
const PRINTED_DIGITS = 4;

function formatCell(cell: ModelTable['rows'][number][number]): string {
  if (typeof cell !== 'number') return cell ?? '-';
  if (Number.isSafeInteger(cell)) return String(cell);
  const rounded = Number(cell.toPrecision(PRINTED_DIGITS));
  return Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e9 ? rounded.toExponential() : String(rounded);
}

/** Prints what a model has learnt. Its CSV files and `--json` have every row and every digit. */
export function showModelTables(output: Output, tables: readonly ModelTable[], maxRows = MAX_PRINTED_ROWS): void {
  for (const table of tables) {
    const { name, columns, rows, notes = [] } = table;
    output.record({ event: 'table', ...table });
    output.print(`\n${formatTable([columns, ...rows.slice(0, maxRows).map((row) => row.map(formatCell))])}`);
    const hiddenRows = rows.length - maxRows;
    const more = hiddenRows > 0 ? [`${name}.csv, beside the model, has ${pluralize(hiddenRows, 'more row')}.`] : [];
    const lines = [...more, ...notes].map((line) => `\n  ${toPrintableLine(line)}`);
    if (lines.length > 0) output.print(lines.join(''));
  }
}
