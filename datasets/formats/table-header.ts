// What the first rows of a delimited file or a sheet show: where the table starts, its names and its decimal mark.
import { inputError } from '../../shared/errors.js';
import type { ReadOptions } from '../read-options.js';
import {
  createMissingPredicate,
  type DecimalMark,
  isNumber,
  normalizeColumnName,
  parseNumber,
} from '../tables/cells.js';
import { numberedNames } from '../tables/column-roles.js';

export interface SampledRecord {
  readonly cells: readonly string[];
  readonly line: number;
}

export const SAMPLE_RECORDS = 2000;

/** Whether a row is the header of those below it. Undefined if it could be either a header or data. */
export function isHeader(
  row: readonly string[],
  laterRecords: readonly SampledRecord[],
  options: ReadOptions,
): boolean | undefined {
  const { label, columns = [], ignore, only = [], types, groupBy } = options;
  const known = ['label', label, groupBy, ...columns, ...ignore, ...only, ...Object.keys(types)];
  const keys = new Set(known.flatMap((name) => (name && !isNumber(name) ? normalizeColumnName(name) : [])));
  if (row.some((cell) => keys.has(normalizeColumnName(cell)))) return true;
  if (laterRecords.length === 0) return !options.only && !row.some(isNumber);

  const isMissing = createMissingPredicate(options.missingValues);
  // The row's cells that stand above mostly numeric columns, by whether they are numbers themselves.
  const numbers: number[] = [];
  const names: string[] = [];
  // For each categorical column, whether the row's cell appears again below, as data would and a name would not.
  const recurring: boolean[] = [];
  for (const [position, cell] of row.entries()) {
    const laterCells = laterRecords.map(({ cells }) => cells[position]).filter((each) => !isMissing(each));
    if (isMissing(cell) || laterCells.length === 0) continue;
    if (2 * laterCells.filter(isNumber).length <= laterCells.length) {
      if (laterCells.includes(cell) || 2 * new Set(laterCells).size <= laterCells.length)
        recurring.push(laterCells.includes(cell));
    } else if (isNumber(cell)) numbers.push(Number(cell));
    else names.push(cell);
  }
  if (numbers.length === 0) return names.length > 0 || (!options.only && !recurring.includes(true));

  // Columns may be named 0, 1, 2, or after years or wavelengths.
  const increasing = numbers.length > 1 && numbers.every((n, i) => Number.isInteger(n) && !(n <= numbers[i - 1]));
  if (names.length > 0) return increasing || undefined;
  if (numbers.length > 2 && numbers.every((n, i) => n === i)) return true;
  return increasing && recurring.includes(false) ? undefined : false;
}

const countNonEmpty = ({ cells }: SampledRecord) => cells.filter(Boolean).length;

/**
 * R's `write.table` starts each row with its name, and leaves that column out of the header. Row names are distinct and
 * no measurements, which tells this from a header that lacks a name or rows that end in a delimiter.
 */
function hasRowNames(above: SampledRecord, rows: readonly SampledRecord[], options: ReadOptions): boolean {
  const width = rows[0].cells.length;
  const rowNames = rows.map(({ cells }) => cells[0]);
  return (
    options.header !== false &&
    width > 2 &&
    above.cells.length === width - 1 &&
    above.cells.every(Boolean) &&
    new Set(rowNames).size === rows.length &&
    rowNames.every((name) => /^\d+(\.1)?$/.test(name) || (name !== '' && !isNumber(name))) &&
    rows.some(({ cells }) => cells[width - 1]) &&
    isHeader(rows[0].cells, rows.slice(1), options) !== true &&
    isHeader(['', ...above.cells], rows, options) === true
  );
}

/** Skips any titles. `start` is the index of the header, or else of the first row. */
export function findHeader(
  records: readonly SampledRecord[],
  width: number,
  options: ReadOptions,
  placeOf: (line: number) => string,
): { start: number; header?: readonly string[] } {
  // A spreadsheet pads a title to the table's width, and leaves those cells empty.
  const isFull = (record: SampledRecord) =>
    record.cells.length === width && countNonEmpty(record) > Math.min(width / 2, width - 1);
  const first = Math.max(0, records.findIndex(isFull));
  const laterRecords = records.slice(first + 1).filter(({ cells }) => cells.length === width);
  if (first > 0 && hasRowNames(records[first - 1], [records[first], ...laterRecords], options))
    return { start: first - 1, header: ['', ...records[first - 1].cells] };

  const hasHeader = options.header ?? isHeader(records[first].cells, laterRecords, options);
  if (hasHeader === undefined) {
    throw inputError(
      `${placeOf(records[first].line)}: this could be the names of the columns, or a row of data. Set data.header to true or false.`,
    );
  }
  if (hasHeader) return { start: first, header: records[first].cells };
  // Without a header, only a row with a single text cell counts as a title.
  const isTitle = (record: SampledRecord) =>
    countNonEmpty(record) === 1 && record.cells[0] !== '' && !isNumber(record.cells[0]);
  return { start: records.findIndex((record, i) => i === first || !isTitle(record)) };
}

/** The columns' names, from the header or else from the job. Rows to predict may lack the label column. */
export function resolveColumnNames(
  { header, width }: { header?: readonly string[]; width: number },
  { columns, label, event, only }: ReadOptions,
  where: string,
): readonly string[] {
  if (header || !columns) return header ?? numberedNames('column', width);
  const labelKeys = [label || '', ...(event ? [event] : [])].map(normalizeColumnName);
  const featureNames = only && columns.filter((name) => !labelKeys.includes(normalizeColumnName(name)));
  const names = [columns, featureNames, only].find((each) => each?.length === width);
  if (names) return names;
  throw inputError(`${where}: it has no header and ${width} fields, where ${columns.length} are expected.`);
}

/** The decimal mark of most cells that can be read in only one way. Otherwise the `usual` one, unless a cell casts doubt on it. */
export function detectDecimalMark(lines: readonly SampledRecord[], usual?: DecimalMark): DecimalMark | undefined {
  let points = 0;
  let commas = 0;
  let grouped = 0;
  for (const cell of lines.flatMap(({ cells }) => cells.filter((each) => /[.,]/.test(each)))) {
    const point = parseNumber(cell, '.') !== undefined;
    const comma = parseNumber(cell, ',') !== undefined;
    if (point && !comma) points++;
    if (comma && !point) commas++;
    if (point && cell.includes(',')) grouped++;
  }
  if (points + commas > 0) return commas > points ? ',' : '.';
  return grouped > 0 ? undefined : usual;
}
