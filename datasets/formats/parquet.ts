import { type Compressors, parquetMetadataAsync, parquetReadObjects } from 'hyparquet';
import { compressors } from 'hyparquet-compressors';
import * as z from 'zod';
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

interface ParquetRowOptions {
  /** With `false`, binary cells stay bytes. */
  readonly utf8?: boolean;
  readonly maxRows?: number;
}

/** Yields the rows of each row group. */
async function* readRowGroups(
  name: string,
  file: RandomAccessFile,
  { utf8 = true, maxRows = Infinity }: ParquetRowOptions,
) {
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
      const rowEnd = Math.min(row + Number(group.num_rows), maxRows);
      const records = await parquetReadObjects({ file, metadata, compressors: limited, rowStart, rowEnd, utf8 });
      if (records.length !== rowEnd - rowStart) throw new RangeError('it has fewer rows than its index says');
      yield records;
      row = rowEnd;
      if (row === maxRows) break;
    }
  } catch (error) {
    throw error instanceof CoveyError
      ? error
      : inputError(`${name} is a damaged Parquet file, or is cut short (${getErrorMessage(error)}).`);
  }
}

/** Visits each row, reading one row group at a time. Rows are numbered from 1. */
export async function forEachParquetRow(
  name: string,
  file: RandomAccessFile,
  visit: (record: Record<string, unknown>, row: number) => void,
  options: ParquetRowOptions = {},
): Promise<void> {
  let row = 0;
  for await (const records of readRowGroups(name, file, options)) for (const record of records) visit(record, ++row);
}

/** The same rows for a caller that waits between them, at the cost of a promise for each. */
export async function* readParquetRecords(name: string, file: RandomAccessFile, options: ParquetRowOptions = {}) {
  for await (const records of readRowGroups(name, file, options)) yield* records;
}

const pandasMetadataSchema = z.object({ index_columns: z.array(z.unknown()) });

/** The columns in which pandas has saved a frame's index, which it puts after all others. */
async function readPandasIndex(file: RandomAccessFile): Promise<unknown[]> {
  try {
    const { key_value_metadata = [] } = await parquetMetadataAsync(file);
    const json = key_value_metadata.find(({ key }) => key === 'pandas')?.value;
    return json ? pandasMetadataSchema.parse(JSON.parse(json)).index_columns : [];
  } catch {
    // Reading the rows reports a damaged file, and they do not depend on this note.
    return [];
  }
}

/** An index is never taken for the label. As in a CSV file from pandas, it is a column only if it has a name. */
export async function readParquet(name: string, file: RandomAccessFile, options: ReadOptions): Promise<TableRows> {
  const index = await readPandasIndex(file);
  const isIndex = (column: string) => index.includes(column) || /^__index_level_\d+__$/.test(column);
  const table = new RecordTableBuilder({ source: name, placeOf: (row) => `${name}, row ${row}` }, options);
  let indexFirst: Record<string, unknown> | undefined;
  await forEachParquetRow(name, file, (record, row) => {
    indexFirst ??= Object.fromEntries(
      Object.keys(record)
        .filter(isIndex)
        .map((column) => [column, null]),
    );
    table.add(options.label === undefined ? { ...indexFirst, ...record } : record, row);
  });
  return table.finish();
}
