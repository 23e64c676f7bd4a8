import { parse } from '#csv';
import { inputError } from '../../shared/errors.js';
import type { ReadOptions } from '../read-options.js';
import { type DecimalMark, isNumber, normalizeColumnName, normalizeText } from '../tables/cells.js';
import { detectDecimalMark, findHeader, SAMPLE_RECORDS, type SampledRecord } from './table-header.js';

/** How a delimited file is written, as detected from its first lines. */
export interface CsvDialect {
  readonly delimiter: string;
  readonly width: number;
  /** The line number of the header, or else of the first row. */
  readonly line: number;
  readonly header?: readonly string[];
  readonly mark?: DecimalMark;
}

/** A tie goes to the earlier, since commas also stand within numbers and sentences. */
const DELIMITERS = ['\t', ';', '|', ','];
/** Text with a NUL is refused before it gets here, so this separates nothing. */
const NO_DELIMITER = '\0';
const FEW_RECORDS = 20;
/** As a delimiter, this stands for any run of spaces and tabs. */
export const SPACES = ' ';

/** A field in quotes may hold spaces. R writes a quote within it as \", and pandas as "". */
export function splitAtSpaces(line: string): string[] {
  const fields = line.match(/"(?:[^"\\]|\\.|"")*"(?![^ \t])|[^ \t]+/g) ?? [];
  if (!line.includes('"')) return fields;
  return fields.map((field) => (/^".*"$/.test(field) ? field.slice(1, -1).replace(/\\"|""/g, '"') : field));
}

export const isComment = (line: string) => /^\s*#+(\s|$)/.test(line);

/** NumPy writes its header as a comment, so the comment above the first row is kept if it has a word for each column. */
function sampleSpaceSeparated(text: string): SampledRecord[] {
  const lines = text.split('\n', SAMPLE_RECORDS);
  const records = lines
    .map((line, i) => ({ cells: isComment(line) ? [] : splitAtSpaces(line).map(normalizeText), line: i + 1 }))
    .filter(({ cells }) => cells.length > 0);
  const line = (records[0]?.line ?? 0) - 1;
  const cells = splitAtSpaces(lines[line - 1]?.replace('#', '') ?? '');
  const isNumpyHeader =
    cells.length === records[0]?.cells.length && !cells.some(isNumber) && records[0].cells.some(isNumber);
  return isNumpyHeader ? [{ cells, line }, ...records] : records;
}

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
  if (delimiter === SPACES) return sampleSpaceSeparated(text);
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

/** The fraction of cells that are numbers. */
function numericFraction(lines: readonly SampledRecord[]): number {
  const cells = lines.slice(0, FEW_RECORDS).flatMap((line) => line.cells);
  return cells.filter(isNumber).length / (cells.length || 1);
}

interface Candidate {
  readonly delimiter: string;
  readonly lines: readonly SampledRecord[];
  readonly width: number;
  readonly fraction: number;
}

/** Spaces also stand within cells. So they separate only if no other delimiter does, or if it clearly fits worse. */
function isSpaceSeparated(text: string, spaces: Candidate, other: Candidate | undefined): boolean {
  if (spaces.fraction < 1 / 2) return false;
  if (!other || (other.fraction < 1 / 2 && spaces.fraction === 1)) return true;
  const unquoted = text.replace(/"[^"\n]*"/g, '""');
  if (!unquoted.includes(other.delimiter)) return true;
  // The other may be a decimal comma, or a tab among the spaces that align the columns.
  const isIncidental =
    other.delimiter === '\t' || !unquoted.replace(/(?<!\S)[+-]?\d+,\d+(?!\S)/g, '').includes(other.delimiter);
  return (
    isIncidental &&
    spaces.fraction >= other.fraction &&
    !(spaces.width > other.width && other.delimiter === '\t' && spaces.lines[0].cells.length !== spaces.width) &&
    numericFraction(spaces.lines) > Math.max(1 / 2, numericFraction(other.lines))
  );
}

function chooseDelimiter(text: string, options: ReadOptions, quoted: boolean): Candidate {
  const tryDelimiter = (delimiter: string): Candidate => {
    const lines = sampleRecords(text, delimiter, quoted);
    return { delimiter, lines, ...modalWidth(lines) };
  };
  const [best] = DELIMITERS.filter((each) => text.includes(each))
    .map(tryDelimiter)
    .filter(({ fraction }) => fraction >= 1 / 4)
    .sort((a, b) => b.fraction - a.fraction);
  // The rows that a model with one input predicts may be a single column, with spaces and commas in its cells.
  const onlyName = options.only?.length === 1 ? normalizeColumnName(options.only[0]) : undefined;
  const [firstLine] = text.split('\n', 1);
  if (normalizeColumnName(firstLine) === onlyName) return tryDelimiter(NO_DELIMITER);
  if (text.includes(SPACES) && (!onlyName || splitAtSpaces(firstLine).map(normalizeColumnName).includes(onlyName))) {
    const spaces = tryDelimiter(SPACES);
    if (isSpaceSeparated(text, spaces, best)) return spaces;
  }
  return best ?? tryDelimiter(NO_DELIMITER);
}

/** Works out a file's dialect from its first lines. */
export function detectDialect(name: string, text: string, options: ReadOptions, quoted: boolean): CsvDialect {
  const { delimiter, lines, width } = chooseDelimiter(text, options, quoted);
  if (lines.length === 0) throw inputError(`${name} has no rows of data.`);
  const { start, header } = findHeader(lines, width, options, (line) => `${name}, line ${line}`);
  // Semicolons are the delimiter where commas are decimal marks, so there "1.234" may well be over a thousand.
  const usualMark = delimiter === ';' ? undefined : '.';
  const mark = options.decimal ?? detectDecimalMark(lines.slice(header ? start + 1 : start), usualMark);
  return { delimiter, width, line: lines[start].line, header, mark };
}
