// Turns a workbook's sheet, as people lay one out, into a table.
import type { CellValue, MergeRange, Sheet } from 'hucre/xlsx';
import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import type { ReadOptions } from '../read-options.js';
import { normalizeText } from '../tables/cells.js';
import { TableBuilder } from '../tables/table-builder.js';
import type { TableRows } from '../tables/table-types.js';
import {
  detectDecimalMark,
  findHeader,
  isHeader,
  resolveColumnNames,
  SAMPLE_RECORDS,
  type SampledRecord,
} from './table-header.js';

export const isBlank = (value: CellValue | undefined) =>
  value === null || value === undefined || (typeof value === 'string' && !value.trim());

/** `A` for 0, and `AA` for 26. */
export const columnLetters = (column: number): string =>
  (column < 26 ? '' : columnLetters(Math.floor(column / 26) - 1)) + String.fromCharCode(65 + (column % 26));

/** ISO 8601 with no zone, since a workbook has none. A time of day alone is stored as one on day 0, in either of Excel's calendars. */
function formatDate(date: Date): string {
  if (Number.isNaN(date.getTime())) return '#VALUE!';
  const [day, time] = date
    .toISOString()
    .replace(/(\.000)?Z$/, '')
    .split('T');
  if (day === '1899-12-31' || day === '1904-01-01') return time;
  return time === '00:00:00' ? day : `${day}T${time}`;
}

const toCell = (value: CellValue) => (value instanceof Date ? formatDate(value) : value);
const toText = (value: CellValue) => normalizeText(String(toCell(value) ?? ''));

/** A cell that is merged downwards holds for each of its rows. */
function fillMergedRows(rows: CellValue[][], merges: readonly MergeRange[], source: string): void {
  let unfilled = rows.length * (rows[0]?.length ?? 0);
  for (const { startRow, endRow, startCol, endCol } of merges) {
    // A title or a note, merged into a box.
    if (endCol > startCol || isBlank(rows[startRow]?.[startCol])) continue;
    for (let row = startRow + 1; row <= Math.min(endRow, rows.length - 1); row++) {
      if (--unfilled < 0) throw inputError(`${source} is a damaged workbook: its merged cells overlap.`);
      rows[row][startCol] = rows[startRow][startCol];
    }
  }
}

/**
 * Joins a header of several rows: under a merged `Pressure`, the cells `high` and `low` give `Pressure high` and
 * `Pressure low`. `end` is the index of its last record.
 */
function joinHeaderRows(
  records: readonly SampledRecord[],
  start: number,
  columns: readonly number[],
  merges: readonly MergeRange[],
  options: ReadOptions,
  placeOf: (line: number) => string,
): { header: string[]; end: number } {
  const findMerge = ({ line }: SampledRecord, column: number) =>
    merges.find(({ startRow, startCol, endCol }) => startRow === line - 1 && startCol < column && column <= endCol);
  const groupsColumns = (record: SampledRecord) => columns.some((column) => findMerge(record, column));
  const isTitle = ({ line }: SampledRecord) =>
    findMerge({ line, cells: [] }, columns.at(-1) ?? 0)?.startCol === columns[0];
  const isGroupRow = (i: number) =>
    records[i] && records[i + 1]?.line === records[i].line + 1 && groupsColumns(records[i]) && !isTitle(records[i]);

  let first = start;
  // A row of groups is mostly empty, and so may have been taken for a title. One group alone is a title if no name recurs.
  const hasRepeatedName =
    new Set(records[start].cells.filter(Boolean)).size < records[start].cells.filter(Boolean).length;
  while (isGroupRow(first - 1) && (hasRepeatedName || records[first - 1].cells.filter(Boolean).length > 1)) first--;
  let end = start;
  while (groupsColumns(records[end])) {
    const next = records[++end];
    if (!next || isHeader(next.cells, records.slice(end + 1), options) === false)
      throw inputError(
        `${placeOf(records[end - 1].line)}: a merged cell is the name of several columns. Give each its own.`,
      );
  }
  const nameAt = (record: SampledRecord, i: number) =>
    record.cells[columns.indexOf(findMerge(record, columns[i])?.startCol ?? columns[i])];
  const header = columns.map((_, i) => {
    const parts = records.slice(first, end + 1).map((record) => nameAt(record, i));
    return [...new Set(parts)].filter(Boolean).join(' ');
  });
  return { header, end };
}

/** A program that writes a formula without computing it leaves no result, which is not the same as a missing value. */
function checkFormulas({ cells }: Sheet, isRead: (row: number, column: number) => boolean, where: string): void {
  for (const [key, { formula, value }] of cells ?? []) {
    if (formula === undefined || value !== null) continue;
    const [row, column] = key.split(',').map(Number);
    if (!isRead(row, column)) continue;
    throw inputError(
      `${where}, cell ${columnLetters(column)}${row + 1}: its formula has no stored result. Open the workbook in a spreadsheet program, and save it.`,
    );
  }
}

export function readWorksheet(source: string, sheet: Sheet, options: ReadOptions): TableRows {
  const { rows, merges = [] } = sheet;
  const sheetName = `${source}, sheet "${sheet.name}"`;
  const placeOf = (line: number) => `${sheetName}, row ${line}`;
  fillMergedRows(rows, merges, source);
  const lines = range(rows.length).flatMap((row) => (rows[row].every(isBlank) ? [] : row + 1));
  if (lines.length === 0) throw inputError(`${sheetName} has no rows of data.`);
  const columns = range(rows[0].length).filter((column) => lines.some((line) => !isBlank(rows[line - 1][column])));
  const valuesAt = (line: number) => columns.map((column) => rows[line - 1][column]);

  const records = lines.slice(0, SAMPLE_RECORDS).map((line) => ({ line, cells: valuesAt(line).map(toText) }));
  const { start, header: firstNames } = findHeader(records, columns.length, options, placeOf);
  const { header, end } = firstNames
    ? joinHeaderRows(records, start, columns, merges, options, placeOf)
    : { header: undefined, end: start - 1 };
  const where = placeOf(lines[start]);
  const names = resolveColumnNames({ header, width: columns.length }, options, where);

  // Only numbers that are stored as text have a decimal mark, and nothing else shows which one their writer used.
  const textCells = records.slice(end + 1).map(({ line }) => ({
    line,
    cells: valuesAt(line).filter((value) => typeof value === 'string'),
  }));
  const mark = options.decimal ?? detectDecimalMark(textCells);
  const table = new TableBuilder({ source, names, where, placeOf, mark }, options);
  const readColumns = new Set(table.readPositions.map((position) => columns[position]));
  checkFormulas(sheet, (row, column) => row + 1 >= lines[start] && readColumns.has(column), sheetName);
  // In a single column a blank row is a missing value, and skipping it would shift every later prediction.
  const keepsBlankRows = columns.length === 1 && options.unlabelled;
  const firstLine = header ? lines[end] + 1 : lines[start];
  const dataLines = keepsBlankRows ? range(lines[lines.length - 1] + 1).slice(firstLine) : lines.slice(end + 1);
  for (const line of dataLines) {
    const values = valuesAt(line);
    const repeatsHeader = header && records[end].cells.every((name, i) => name === toText(values[i]));
    if (!repeatsHeader) table.add(values.map(toCell), line);
  }
  return table.finish();
}
