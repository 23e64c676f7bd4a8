// Opens an Excel workbook within limits, and picks its sheet.
import { unzipSync } from 'fflate';
import { readXlsx, streamXlsxRows } from 'hucre/xlsx';
import { CoveyError, getErrorMessage, inputError } from '../../shared/errors.js';
import { suggestName } from '../../shared/suggest.js';
import { type DataFile, type NamedBytes, readDataBytes } from '../data-file.js';
import type { ReadOptions } from '../read-options.js';
import { normalizeColumnName } from '../tables/cells.js';
import type { TableRows } from '../tables/table-types.js';
import { columnLetters, isBlank, readWorksheet } from './worksheet.js';

/** A sheet is parsed whole, and takes several times its unpacked size in memory. */
export const MAX_WORKBOOK_BYTES = 2 ** 28;
/** Of the rectangle from A1 to the last cell with a value. It is also the library's limit. */
const MAX_SHEET_CELLS = 20_000_000;
/** DEFLATE needs a few bytes to say that an entry is empty. */
const MAX_EMPTY_ENTRY_BYTES = 16;

const tooLargeError = (name: string, excess: string) =>
  inputError(`${name} ${excess}, which is the limit for a workbook. Save it as CSV.`);

/** Checks the zip file's index, and unpacks nothing. The library stops at the size that the index gives, unless that is 0. */
function checkEntries({ name, bytes }: NamedBytes): void {
  if (bytes.length > MAX_WORKBOOK_BYTES) throw tooLargeError(name, 'has over 256 MiB');
  const entries = new Set<string>();
  let unpackedBytes = 0;
  unzipSync(bytes, {
    filter(entry) {
      if (entry.originalSize === 0 && entry.size > MAX_EMPTY_ENTRY_BYTES) throw new Error('its index has a wrong size');
      entries.add(entry.name);
      unpackedBytes += entry.originalSize;
      return false;
    },
  });
  const refuse = (format: string) => inputError(`${name} is ${format}. Save its table as .xlsx or CSV.`);
  if (entries.has('content.xml')) throw refuse('an OpenDocument file (.ods)');
  if (entries.has('xl/workbook.bin')) throw refuse('a binary workbook (.xlsb)');
  if (entries.has('word/document.xml')) throw refuse('a Word document');
  if (unpackedBytes > MAX_WORKBOOK_BYTES) throw tooLargeError(name, 'unpacks to over 256 MiB');
}

/** The rows of a sheet that have a value: the number of each, and of its last column with one. */
async function* scanRows({ name, bytes }: NamedBytes, sheet: string) {
  let cells = 0;
  for await (const { index, values } of streamXlsxRows(bytes, { sheet })) {
    cells += values.length;
    if (cells > MAX_SHEET_CELLS) throw tooLargeError(name, 'has a sheet of over 20 million cells');
    const width = values.findLastIndex((value) => !isBlank(value)) + 1;
    if (width > 0) yield { row: index + 1, width };
  }
}

async function hasValues(workbook: NamedBytes, sheet: string): Promise<boolean> {
  for await (const _ of scanRows(workbook, sheet)) return true;
  return false;
}

/** The sheet that the job names, or else the only one that is visible and not empty. */
async function chooseSheet(workbook: NamedBytes, { sheet, only }: ReadOptions): Promise<string> {
  const sheets: { name: string; hidden?: boolean; veryHidden?: boolean }[] = [];
  await readXlsx(workbook.bytes, {
    sheets(info) {
      sheets.push(info);
      return false;
    },
  });
  const names = sheets.map(({ name }) => name);
  const named = sheet && names.find((name) => normalizeColumnName(name) === normalizeColumnName(sheet));
  if (named) return named;
  // The rows that a model predicts need not be on a sheet with the name of the one that it was trained on.
  if (sheet && !only)
    throw inputError(
      `${workbook.name}: data.sheet is "${sheet}", but no sheet has that name. ${suggestName(sheet, names)}`,
    );

  const candidates: string[] = [];
  for (const { name, hidden, veryHidden } of sheets)
    if (!hidden && !veryHidden && (await hasValues(workbook, name))) candidates.push(name);
  if (candidates.length === 1) return candidates[0];
  if (candidates.length === 0) throw inputError(`${workbook.name} has no rows of data.`);
  const advice = only ? 'Save the one to predict on its own.' : 'Name one in data.sheet.';
  throw inputError(
    `${workbook.name} has several sheets: ${candidates.map((name) => `"${name}"`).join(', ')}. ${advice}`,
  );
}

/** The range from A1 to the last value. Formatting often reaches far beyond, and would be read as millions of empty cells. */
async function findUsedRange(workbook: NamedBytes, sheet: string): Promise<string> {
  let lastRow = 1;
  let lastColumn = 1;
  for await (const { row, width } of scanRows(workbook, sheet)) {
    lastRow = Math.max(lastRow, row);
    lastColumn = Math.max(lastColumn, width);
    if (lastRow * lastColumn > MAX_SHEET_CELLS)
      throw tooLargeError(workbook.name, 'has a sheet of over 20 million cells');
  }
  return `A1:${columnLetters(lastColumn - 1)}${lastRow}`;
}

async function openSheet(workbook: NamedBytes, options: ReadOptions) {
  try {
    checkEntries(workbook);
    const name = await chooseSheet(workbook, options);
    const { sheets } = await readXlsx(workbook.bytes, { sheets: [name], range: await findUsedRange(workbook, name) });
    return sheets[0];
  } catch (error) {
    if (error instanceof CoveyError) throw error;
    throw inputError(`${workbook.name} is a damaged workbook, or is cut short (${getErrorMessage(error)}).`);
  }
}

export async function readWorkbook(file: DataFile, options: ReadOptions): Promise<TableRows> {
  const workbook = await readDataBytes(file, MAX_WORKBOOK_BYTES + 1);
  return readWorksheet(file.name, await openSheet(workbook, options), options);
}
