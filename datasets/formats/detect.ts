import { inputError } from '../../shared/errors.js';
import { type DataFile, readDataBytes, startsWith } from '../data-file.js';
import type { ReadOptions } from '../read-options.js';
import type { TableRows } from '../tables/table-types.js';
import { readCsv } from './csv.js';
import { readJsonLines, readJsonList, readLeaf } from './json.js';
import { readTextHead } from './text-stream.js';

const MAGIC_BYTES = {
  parquet: 'PAR1',
  npy: '\x93NUMPY',
  zip: 'PK\x03\x04',
  png: '\x89PNG',
  jpeg: '\xff\xd8\xff',
  idx: '\0\0',
  ole: '\xd0\xcf\x11\xe0',
};

/**
 * `lines` is JSON Lines, `list` a JSON array of records, `wrapped` such an array inside an object, and `leaf` LEAF's
 * JSON. `ole` is the container of old and of encrypted Office files.
 */
export type FileFormat =
  keyof typeof MAGIC_BYTES | 'csv' | 'lines' | 'list' | 'wrapped' | 'leaf' | 'workbook' | 'arff' | 'libsvm';

const HEAD_BYTES = 2 ** 16;

/** Where a zip file has the name of its first entry, and how those of a spreadsheet begin. */
const ZIP_NAME_OFFSET = 30;
const WORKBOOK_ENTRIES = [
  '[Content_Types]',
  '[trash]',
  '_rels/',
  'customXml/',
  'docProps/',
  'xl/',
  'META-INF/',
  'mimetype',
];

/** Tells the formats whose lines are neither JSON nor delimited cells. */
function detectLineFormat(text: string): FileFormat {
  const lines = text.split(/[\r\n]+/, 1000).map((line) => line.trim());
  if (/^@relation\s/i.test(lines.find((line) => line && !line.startsWith('%')) ?? '')) return 'arff';
  // The last line may be cut short, unless it is the only one.
  const rows = lines
    .filter((line) => line && !line.startsWith('#'))
    .map((line) => line.split('#')[0].trim().split(/\s+/));
  const isLibsvm = rows
    .slice(0, Math.max(1, rows.length - 1))
    .every(
      ([label, ...pairs]) =>
        /^[+-]?\d[\d.,e+-]*$/i.test(label) && pairs.every((pair) => /^(\d+|qid):[^:,;|]*$/.test(pair)),
    );
  return isLibsvm && rows.some((row) => row[1]?.includes(':')) ? 'libsvm' : 'csv';
}

/** Detects a format from the content. The name only tells one kind of JSON from another, or broken JSON from CSV. */
export async function detectFormat(file: DataFile): Promise<FileFormat> {
  const { name, bytes } = await readDataBytes(file, HEAD_BYTES);
  const binary = Object.entries(MAGIC_BYTES).find(([, magic]) => startsWith(bytes, magic));
  if (binary?.[0] === 'zip' && WORKBOOK_ENTRIES.some((entry) => startsWith(bytes.subarray(ZIP_NAME_OFFSET), entry)))
    return 'workbook';
  if (binary) return binary[0] as FileFormat;
  const text = (await readTextHead(file, HEAD_BYTES)).trimStart();
  if (/^\[\s*[{[\]]/.test(text)) return 'list';
  if (!/^\{\s*["}]/.test(text)) return /\.(jsonl?|ndjson)(\.gz)?$/i.test(name) ? 'lines' : detectLineFormat(text);
  if (/\.(jsonl|ndjson)(\.gz)?$/i.test(name) || /^\{.*\}[ \t]*[\r\n]\s*\{/.test(text)) return 'lines';
  if (/"(user_data|num_samples)"\s*:|^\{\s*"users"\s*:\s*\[\s*"/.test(text)) return 'leaf';
  return /^\{.*\}\s*$/.test(text) && !/\[\s*\{|":\{"0":/.test(text) ? 'lines' : 'wrapped';
}

/** Reads a table in one of the formats that work in a browser too. */
export async function readTextTable(file: DataFile, format: FileFormat, options: ReadOptions): Promise<TableRows> {
  switch (format) {
    case 'csv':
      return readCsv(file, options);
    case 'lines':
      return readJsonLines(file, options);
    case 'list':
    case 'wrapped':
      return readJsonList(file, options, format === 'wrapped');
    case 'leaf':
      return readLeaf(file.name, [file], options);
    case 'arff':
      return (await import('./arff.js')).readArff(file, options);
    case 'libsvm':
      return (await import('./libsvm.js')).readLibsvm(file, options);
    case 'workbook':
      return (await import('./workbook.js')).readWorkbook(file, options);
    case 'ole':
      throw inputError(
        `${file.name} is an old Office file (.xls), or a workbook with a password. Save it as .xlsx with none, or as CSV.`,
      );
    default:
      throw inputError(
        `${file.name} is not a table in text or a workbook. Other formats are read from a path, in Node.`,
      );
  }
}
