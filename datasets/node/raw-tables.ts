import { readRange } from '../../shared/node/files.js';
import { isRecord } from '../../shared/objects.js';
import { readUnsizedBytes } from '../data-file.js';
import { detectFormat } from '../formats/detect.js';
import { detectImageFormat } from '../formats/image-signature.js';
import type { RandomAccessFile } from '../formats/parquet.js';
import { type RawTable, readRawText, recordsToRawTable } from '../formats/raw-table.js';
import type { ReadOptions } from '../read-options.js';
import type { DiskFile } from './files.js';

export const TABLE_SUFFIX = /\.([ct]sv|txt|jsonl?|ndjson|parquet|pq)(\.gz)?$/i;

/** Hugging Face stores an image as `{ bytes, path }`, with either or both. */
export const unwrapFileCell = (cell: unknown): unknown =>
  isRecord(cell) && !(cell instanceof Uint8Array || cell instanceof EmbeddedFile) ? (cell.bytes ?? cell.path) : cell;

/** Stands in a table for the bytes of a Parquet cell, which are read again when they are needed. */
export class EmbeddedFile {
  /** Rows are numbered from 1. */
  constructor(
    readonly table: DiskFile,
    readonly row: number,
    readonly column: string,
    readonly isImage: boolean,
  ) {}
}

export async function openRanges(file: DiskFile): Promise<RandomAccessFile> {
  const decompressed = file.gzipped ? (await readUnsizedBytes(file)).bytes : undefined;
  const byteLength = decompressed?.length ?? file.size;
  const slice = async (start: number, end = byteLength) => {
    if (start < 0 || end > byteLength) throw new RangeError('its index points past its end');
    return (decompressed?.slice(start, end) ?? (await readRange(file.name, start, end))).buffer;
  };
  return { byteLength, slice };
}

export const readParquetLayout = async (file: DiskFile) =>
  (await import('../formats/parquet-layout.js')).readParquetLayout(await openRanges(file));

/** Reads a table in any format. In Parquet, each image becomes an `EmbeddedFile`, and numbered classes get their names. */
export async function readRawTable(file: DiskFile, options?: ReadOptions): Promise<RawTable> {
  if ((await detectFormat(file)) !== 'parquet') return readRawText(file, options);
  const { forEachParquetRow } = await import('../formats/parquet.js');
  const { classNames } = await readParquetLayout(file);
  const records: { where: string; value: unknown }[] = [];
  const visit = (record: Record<string, unknown>, row: number) => {
    for (const [column, names] of classNames) record[column] = names[Number(record[column] ?? -1)];
    for (const [column, cell] of Object.entries(record)) {
      const bytes = unwrapFileCell(cell);
      if (!(bytes instanceof Uint8Array)) continue;
      const isImage = detectImageFormat(bytes) !== undefined;
      const isText = bytes === cell && !isImage;
      record[column] = isText ? Buffer.from(bytes).toString() : new EmbeddedFile(file, row, column, isImage);
    }
    records.push({ where: `${file.name}, row ${row}`, value: record });
  };
  await forEachParquetRow(file.name, await openRanges(file), visit, { utf8: false });
  return recordsToRawTable(file.name, records);
}
