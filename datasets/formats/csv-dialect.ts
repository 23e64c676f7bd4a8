import { parse } from '#csv';
import { inputError } from '../../shared/errors.js';
import type { ReadOptions } from '../read-options.js';
import {
  createMissingPredicate,
  type DecimalMark,
  isNumber,
  normalizeColumnName,
  normalizeText,
  parseNumber,
} from '../tables/cells.js';

/** How a delimited file is written, as detected from its first lines. */
export interface CsvDialect {
  readonly delimiter: string;
  readonly width: number;
  /** The line number of the header, or else of the first row. */
  readonly line: number;
  readonly header?: readonly string[];
  readonly mark?: DecimalMark;
}

interface SampledRecord {
  readonly cells: readonly string[];
  readonly line: number;
}

/** A tie goes to the earlier, since commas also stand within numbers and sentences. */
const DELIMITERS = ['\t', ';', '|', ','];
/** Text with a NUL is refused before it gets here, so this separates nothing. */
const NO_DELIMITER = '\0';
const FEW_RECORDS = 20;
const SAMPLE_RECORDS = 2000;

/** Visits each record with the line that it ends on. Between commas, a quote within a field is taken as text. */
export function forEachQuotedRecord(
  text: string,
  delimiter: string,
  visit: (cells: string[], line: number) => void,
  to = -1,
): void {
  parse(text, {
    delimiter,
    to,
    trim: true,
    relax_column_count: true,
    relax_quotes: delimiter !== '\t',
    on_record(cells: string[], { lines }) {
      visit(cells, lines);
      return null;
    },
  });
}

function sampleRecords(text: string, delimiter: string, quoted: boolean): SampledRecord[] {
  let lines: SampledRecord[] = [];
  const addRecord = (cells: string[], line: number) =>
    cells.some(Boolean) && lines.push({ cells: cells.map(normalizeText), line });
  try {
    if (quoted && text.includes('"')) {
      forEachQuotedRecord(text, delimiter, addRecord, SAMPLE_RECORDS);
      return lines;
    }
  } catch {
    // The full read reports where the error is. Quotes that fail within a few records may be ordinary text.
    if (lines.length > FEW_RECORDS) return lines;
  }
  lines = [];
  for (const [i, line] of text.split('\n', SAMPLE_RECORDS).entries()) addRecord(line.split(delimiter), i + 1);
  return lines.filter(({ cells }) => cells.some(Boolean));
}

/**
 * The commonest number of fields above one, and the fraction of lines that have it. A line that is cut between quotes
 * counts half.
 */
function modalWidth(lines: readonly SampledRecord[]): { width: number; fraction: number } {
  const counts = new Map<number, number>();
  for (const { cells } of lines) {
    const splitsQuote = cells.some((cell) => cell.split('"').length % 2 === 0);
    counts.set(cells.length, (counts.get(cells.length) ?? 0) + (splitsQuote ? 0.5 : 1));
  }
  const [width, count] = [...counts].filter(([each]) => each > 1).sort((a, b) => b[1] - a[1])[0] ?? [1, 0];
  return { width, fraction: count / (lines.length || 1) };
}

/** Whether a row is the header of those below it. Undefined if it could be either a header or data. */
function isHeader(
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

/** The decimal mark of most cells that can be read in only one way. Undefined if the sample does not settle it. */
function detectDecimalMark(lines: readonly SampledRecord[], delimiter: string): DecimalMark | undefined {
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
  // Semicolons are the delimiter where commas are decimal marks, so there "1.234" may well be over a thousand.
  return grouped > 0 || delimiter === ';' ? undefined : '.';
}

/** Works out a file's dialect from its first lines. */
export function detectDialect(name: string, text: string, options: ReadOptions, quoted: boolean): CsvDialect {
  const candidates = DELIMITERS.filter((each) => text.includes(each)).map((delimiter) => {
    const lines = sampleRecords(text, delimiter, quoted);
    return { delimiter, lines, ...modalWidth(lines) };
  });
  const [best] = candidates.sort((a, b) => b.fraction - a.fraction);
  const singleColumn =
    options.only?.length === 1 && normalizeColumnName(text.split('\n', 1)[0]) === normalizeColumnName(options.only[0]);
  const { delimiter, lines, width } =
    best?.fraction >= 1 / 4 && !singleColumn
      ? best
      : { delimiter: NO_DELIMITER, lines: sampleRecords(text, NO_DELIMITER, quoted), width: 1 };
  if (lines.length === 0) throw inputError(`${name} has no rows of data.`);

  const nonEmptyCells = ({ cells }: SampledRecord) => cells.filter(Boolean);
  const rowsAfter = (start: number) => lines.slice(start + 1).filter(({ cells }) => cells.length === width);
  // A spreadsheet pads a title to the table's width, and leaves those cells empty.
  const isFull = (line: SampledRecord) =>
    line.cells.length === width && nonEmptyCells(line).length > Math.min(width / 2, width - 1);
  const first = Math.max(0, lines.findIndex(isFull));
  const header = options.header ?? isHeader(lines[first].cells, rowsAfter(first), options);
  if (header === undefined) {
    throw inputError(
      `${name}, line ${lines[first].line}: this could be the names of the columns, or a row of data. Set data.header to true or false.`,
    );
  }
  // Without a header, only a row with a single text cell counts as a title.
  const isTitle = (line: SampledRecord) =>
    nonEmptyCells(line).length === 1 && line.cells[0] !== '' && !isNumber(line.cells[0]);
  const start = header ? first : lines.findIndex((line, i) => i === first || !isTitle(line));
  return {
    delimiter,
    width,
    line: lines[start].line,
    header: header ? lines[start].cells : undefined,
    mark: options.decimal ?? detectDecimalMark(lines.slice(start + Number(header)), delimiter),
  };
}
