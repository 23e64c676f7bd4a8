// The files in which data sets for language models are published: JSON, JSON Lines, Parquet and CSV.
// The larger readers are loaded on demand, to keep them out of a browser's first download.
import { type DataFile, readDataBytes, readUnsizedBytes, startsWith } from '../data-file.js';
import { parseJson } from '../formats/parse-json.js';
import { readAllText, readTextHead } from '../formats/text-stream.js';
import { createReadOptions } from '../read-options.js';

/** A record as its file has it, with its file and line. */
export interface LocatedValue {
  readonly where: string;
  readonly value: unknown;
}

export interface NamedText {
  readonly name: string;
  readonly text: string;
}

/** Each value of a JSON array or of JSON Lines, with its place. */
export function parseJsonValues(file: NamedText): LocatedValue[] {
  const { text } = file;
  if (/^\s*\[/.test(text))
    return (parseJson(text, file.name) as unknown[]).map((value, i) => ({
      where: `${file.name}, record ${i + 1}`,
      value,
    }));
  return text.split(/\r\n?|\n/).flatMap((line, i) => {
    const where = `${file.name}, line ${i + 1}`;
    return line.trim() ? [{ where, value: parseJson(line, where) }] : [];
  });
}

const isParquet = async (file: DataFile) => startsWith((await readDataBytes(file, 4)).bytes, 'PAR1');

/** Only the name tells CSV from JSON that is broken. */
const isCsv = async (file: DataFile) =>
  /\.[ct]sv(\.gz)?$/i.test(file.name) && !/^\s*[[{]/.test(await readTextHead(file, 1024));

/** Parquet's 64-bit integers and dates become what JSON would have. */
const toJsonValue = (value: unknown): unknown =>
  JSON.parse(JSON.stringify(value, (_, each) => (typeof each === 'bigint' ? Number(each) : each)));

async function readParquetValues(file: DataFile, maxRows?: number): Promise<LocatedValue[]> {
  const { forEachParquetRow } = await import('../formats/parquet.js');
  const { bytes } = await readUnsizedBytes(file);
  const slice = async (start: number, end?: number) => new Uint8Array(bytes.subarray(start, end)).buffer;
  const values: LocatedValue[] = [];
  const add = (record: unknown, row: number) =>
    values.push({ where: `${file.name}, row ${row}`, value: toJsonValue(record) });
  await forEachParquetRow(file.name, { byteLength: bytes.length, slice }, add, { maxRows });
  return values;
}

/** A cell keeps its spaces, which are part of a prompt or an answer. Only KTO's label is not text. */
const parseCell = (name: string, cell: string) =>
  name === 'label' && /^(true|false)$/i.test(cell) ? cell.toLowerCase() === 'true' : cell;

async function readCsvValues(file: DataFile): Promise<LocatedValue[]> {
  const { parseWithQuoteFallback } = await import('../formats/csv.js');
  return parseWithQuoteFallback(file, createReadOptions({ header: true }), ({ names, placeOf }) => {
    const values: LocatedValue[] = [];
    const toRecord = (cells: string[]) => Object.fromEntries(names.map((name, i) => [name, parseCell(name, cells[i])]));
    return {
      add: (cells, line) => values.push({ where: placeOf(line), value: toRecord(cells) }),
      finish: () => values,
    };
  });
}

export async function readRecordValues(file: DataFile): Promise<LocatedValue[]> {
  if (await isParquet(file)) return readParquetValues(file);
  if (await isCsv(file)) return readCsvValues(file);
  return parseJsonValues({ name: file.name, text: await readAllText(file) });
}

/**
 * A file's first record, to judge what the file holds. Every cell of a CSV file is text, so that its columns `input` and `output`
 * may well be numbers: it gives a record only if its header names a prompt or an instruction.
 */
export async function readFirstRecord(file: DataFile): Promise<unknown> {
  if (await isParquet(file)) return (await readParquetValues(file, 1)).at(0)?.value;
  if (!(await isCsv(file))) return (await import('../formats/json.js')).readFirstJsonRecord(file);
  const [header] = (await readTextHead(file, 1024)).split(/[\r\n]/);
  return /\b(prompt|instruction)\b/.test(header) ? (await readCsvValues(file)).at(0)?.value : undefined;
}
