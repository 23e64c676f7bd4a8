import { inputError } from '../../shared/errors.js';
import type { DiskFile } from './files.js';
import { type EmbeddedFile, openRanges, unwrapFileCell } from './raw-tables.js';

type ParquetRecords = AsyncIterator<Record<string, unknown>>;

/** Reads embedded files, and holds one row group at a time. Asked in order, it passes over each table once. */
export class EmbeddedFileReader {
  #cursor: { table: DiskFile; records: ParquetRecords; row: number } | undefined;

  async read({ table, row, column }: EmbeddedFile): Promise<Uint8Array> {
    if (this.#cursor?.table !== table || this.#cursor.row >= row) {
      const { readParquetRecords } = await import('../formats/parquet.js');
      this.#cursor = {
        table,
        records: readParquetRecords(table.name, await openRanges(table), { utf8: false }),
        row: 0,
      };
    }
    const cursor = this.#cursor;
    let record: Record<string, unknown> | undefined;
    for (; cursor.row < row; cursor.row++) record = (await cursor.records.next()).value;
    const bytes = unwrapFileCell(record?.[column]);
    if (bytes instanceof Uint8Array) return bytes;
    throw inputError(`${table.name} changed while it was read. Start again once it is complete.`);
  }
}
