import { parquetMetadataAsync, parquetReadObjects } from 'hyparquet';
import { compressors } from 'hyparquet-compressors';
import { CoveyError, getErrorMessage, inputError } from '../../shared/errors.js';
import { total } from '../../shared/math.js';
import { checkSize } from '../data-file.js';
import type { ReadOptions } from '../read-options.js';
import { RecordTableBuilder } from '../tables/record-table-builder.js';
import type { TableRows } from '../tables/table-types.js';

/** Parquet keeps its index at the end, so it is read by ranges. */
export interface RandomAccessFile {
  readonly byteLength: number;
  slice(start: number, end?: number): Promise<ArrayBuffer>;
}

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
    let row = 0;
    for (const group of metadata.row_groups) {
      const rowStart = row;
      const rowEnd = row + Number(group.num_rows);
      const records = await parquetReadObjects({ file, metadata, compressors, rowStart, rowEnd });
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
