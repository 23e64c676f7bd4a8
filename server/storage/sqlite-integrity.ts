import type Database from 'libsql';
import { sha256Sync } from '../../shared/node/hash.js';
import { openSqlite } from '../../shared/node/sqlite.js';

// SQLite checks the structure of its file, and not what the rows hold. So a column named `json` holds a record's JSON, a
// line feed, and the JSON's SHA-256. A record that format 1 wrote has only the JSON.

export function encodeRecord(record: object): string {
  const json = JSON.stringify(record);
  return `${json}\n${sha256Sync(json)}`;
}

/** Rows whose one column is `json`. Their checksums were checked when the database was opened. */
export const parseJsonRows = <T>(rows: unknown[]): T[] =>
  (rows as { json: string }[]).map(({ json }) => JSON.parse(json.split('\n')[0]));

function isRecordIntact(text: string): boolean {
  const separator = text.indexOf('\n');
  if (separator >= 0) return sha256Sync(text.slice(0, separator)) === text.slice(separator + 1);
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Reads the column as bytes, because damaged text need not be UTF-8. */
function readColumn(database: Database.Database, column: string, from: string): string[] {
  const rows = database.prepare(`SELECT CAST(${column} AS BLOB) AS bytes FROM ${from}`).all();
  return (rows as { bytes: ArrayBuffer | null }[]).map(({ bytes }) => (bytes ? Buffer.from(bytes).toString() : ''));
}

/** Whether the database has the tables that these migrations make, a sound structure, and only intact records. */
export function isDatabaseIntact(database: Database.Database, appliedMigrations: readonly string[]): boolean {
  const expected = openSqlite(':memory:');
  try {
    for (const migration of appliedMigrations) expected.exec(migration);
    const definitions = readColumn(database, 'sql', 'sqlite_schema');
    const recordTables = readColumn(
      expected,
      't.name',
      "sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.name = 'json'",
    );
    return (
      readColumn(expected, 'sql', 'sqlite_schema').every((definition) => definitions.includes(definition)) &&
      readColumn(database, 'integrity_check', 'pragma_integrity_check(1)')[0] === 'ok' &&
      recordTables.every((table) => readColumn(database, 'json', table).every(isRecordIntact))
    );
  } finally {
    expected.close();
  }
}
