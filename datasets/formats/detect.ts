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
};

/**
 * `lines` is JSON Lines, `list` a JSON array of records, `wrapped` such an array inside an object, and `leaf` LEAF's
 * JSON.
 */
export type FileFormat = keyof typeof MAGIC_BYTES | 'csv' | 'lines' | 'list' | 'wrapped' | 'leaf';

const HEAD_BYTES = 2 ** 16;

/** Detects a format from the content. The name only tells one kind of JSON from another, or broken JSON from CSV. */
export async function detectFormat(file: DataFile): Promise<FileFormat> {
  const { name, bytes } = await readDataBytes(file, HEAD_BYTES);
  const binary = Object.entries(MAGIC_BYTES).find(([, magic]) => startsWith(bytes, magic));
  if (binary) return binary[0] as FileFormat;
  const text = (await readTextHead(file, HEAD_BYTES)).trimStart();
  if (/^\[\s*[{[\]]/.test(text)) return 'list';
  if (!/^\{\s*["}]/.test(text)) return /\.(jsonl?|ndjson)(\.gz)?$/i.test(name) ? 'lines' : 'csv';
  if (/\.(jsonl|ndjson)(\.gz)?$/i.test(name) || /^\{.*\}[ \t]*[\r\n]\s*\{/.test(text)) return 'lines';
  if (/"(user_data|num_samples)"\s*:|^\{\s*"users"\s*:\s*\[\s*"/.test(text)) return 'leaf';
  return /^\{.*\}\s*$/.test(text) && !/\[\s*\{|":\{"0":/.test(text) ? 'lines' : 'wrapped';
}

/** Reads a table in one of the text formats, which work in a browser too. */
export function readTextTable(file: DataFile, format: FileFormat, options: ReadOptions): Promise<TableRows> {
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
    default:
      throw inputError(`${file.name} is not CSV or JSON. Other formats are read from a path, in Node.`);
  }
}
