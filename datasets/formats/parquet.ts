import { type Compressors, parquetMetadataAsync, parquetReadObjects } from 'hyparquet';
import { compressors } from 'hyparquet-compressors';
import { CoveyError, getErrorMessage, inputError } from '../../shared/errors.js';
import { total } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { checkSize } from '../data-file.js';
import type { ReadOptions } from '../read-options.js';
import { RecordTableBuilder } from '../tables/record-table-builder.js';
import type { TableRows } from '../tables/table-types.js';

/** Parquet keeps its index at the end, so it is read by ranges. */
export interface RandomAccessFile {
  readonly byteLength: number;
  slice(start: number, end?: number): Promise<ArrayBuffer>;
}

/** Some writers understate sizes in the index, so a page may pass them by this much. */
const PAGE_SLACK_BYTES = 2 ** 26;

/** Refuses a page that claims more than the index does, or that is too long for the little that it claims to hold. */
const limitPages = (maxPageBytes: number): Compressors =>
  mapValues(compressors as Required<Compressors>, (decompress) => (input: Uint8Array, length: number) => {
    if (length > maxPageBytes || input.length > 2 * length + 1024) throw new RangeError('a page has an absurd size');
    return decompress(input, length);
  });

/** Visits each row, reading one row group at a time. Rows are numbered from 1. */
export async function forEachParquetRow(
  name: string,
  file: RandomAccessFile,
  visit: (record: Record<string, unknown>, row: number) => void,
): Promise<void> {
  try {
    const metadata = await parquetMetadataAsync(file);
    const chunks = metadata.row_groups.flatMap(({ columns }) => columns.flatMap(({ meta_data }) => meta_data ?? []));
    const claimedBytes = [
      4 * Number(metadata.num_rows),
      4 * total(metadata.row_groups.map((group) => Number(group.num_rows) * group.columns.length)),
      total(chunks.map((chunk) => Math.max(4 * Number(chunk.num_values), Number(chunk.total_uncompressed_size)))),
    ];
    checkSize(Math.max(...claimedBytes), `By its index, ${name}`);
    const limited = limitPages(PAGE_SLACK_BYTES + total(chunks.map((chunk) => Number(chunk.total_uncompressed_size))));
    let row = 0;
    for (const group of metadata.row_groups) {
      const rowStart = row;
      const rowEnd = row + Number(group.num_rows);
      const records = await parquetReadObjects({ file, metadata, compressors: limited, rowStart, rowEnd });
      if (records.length !== rowEnd - rowStart) throw new RangeError('it has fewer rows than its index says');
      for (const record of records) visit(record, ++row);
    }
  } catch (error) {
    throw error instanceof CoveyError
      ? error
      : inputError(`${name} is a damaged Parquet file, or is cut short (${getErrorMessage(error)}).`);
  }
}

export async function readParquet(name: string, file: RandomAccessFile, options: ReadOptions): Promise<TableRows> {
  const table = new RecordTableBuilder({ source: name, placeOf: (row) => `${name}, row ${row}` }, options);
  await forEachParquetRow(name, file, (record, row) => table.add(record, row));
  return table.finish();
}
