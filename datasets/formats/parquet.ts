import { parquetMetadataAsync, parquetReadObjects } from 'hyparquet';
import { compressors } from 'hyparquet-compressors';
import { CoveyError, inputError, messageOf } from '../../shared/errors.js';
import { total } from '../../shared/records.js';
import { checkSize } from '../file.js';
import type { Reading } from '../options.js';
import type { Table } from '../rows.js';
import { RecordTable } from '../tables/records.js';

/** Parquet keeps its index at the end, so it is read by ranges. */
export interface Ranges {
  readonly byteLength: number;
  slice(start: number, end?: number): Promise<ArrayBuffer>;
}

/** One row group at a time. Rows are numbered from 1. */
export async function eachParquetRow(
  name: string,
  file: Ranges,
  take: (record: Record<string, unknown>, row: number) => void,
): Promise<void> {
  try {
    const metadata = await parquetMetadataAsync(file);
    const chunks = metadata.row_groups.flatMap(({ columns }) => columns.flatMap(({ meta_data }) => meta_data ?? []));
    const claims = [
      4 * Number(metadata.num_rows),
      4 * total(metadata.row_groups.map((group) => Number(group.num_rows) * group.columns.length)),
      total(chunks.map((chunk) => Math.max(4 * Number(chunk.num_values), Number(chunk.total_uncompressed_size)))),
    ];
    checkSize(Math.max(...claims), `By its index, ${name}`);
    let row = 0;
    for (const group of metadata.row_groups) {
      const rowStart = row;
      const rowEnd = row + Number(group.num_rows);
      const records = await parquetReadObjects({ file, metadata, compressors, rowStart, rowEnd });
      if (records.length !== rowEnd - rowStart) throw new RangeError('it has fewer rows than its index says');
      for (const record of records) take(record, ++row);
    }
  } catch (error) {
    throw error instanceof CoveyError
      ? error
      : inputError(`${name} is a damaged Parquet file, or is cut short (${messageOf(error)}).`);
  }
}

export async function readParquet(name: string, file: Ranges, options: Reading): Promise<Table> {
  const table = new RecordTable({ source: name, placeOf: (row) => `${name}, row ${row}` }, options);
  await eachParquetRow(name, file, (record, row) => table.add(record, row));
  return table.finish();
}
