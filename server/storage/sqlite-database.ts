import Database from 'libsql';
import { inputError } from '../../shared/errors.js';
import { getErrorCode } from '../../shared/node/files.js';

/** The version of a database's format is the number of `migrations` applied. Add to such a list; never edit it. */
export function openDatabase(path: string, migrations: readonly string[]): Database.Database {
  const database = new Database(path);
  try {
    database.exec('PRAGMA busy_timeout = 5000; PRAGMA synchronous = FULL');
    const [{ user_version: version }] = database.prepare('PRAGMA user_version').all() as { user_version: number }[];
    if (version > migrations.length) {
      throw inputError(
        `${path} has format ${version}, from a newer Covey; this one reads up to ${migrations.length}. Upgrade Covey.`,
      );
    }
    database.exec('PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 64');
    for (let next = version; next < migrations.length; next++) {
      database.exec(`BEGIN; ${migrations[next]} PRAGMA user_version = ${next + 1}; COMMIT`);
    }
    return database;
  } catch (error) {
    database.close();
    if (['SQLITE_NOTADB', 'SQLITE_CORRUPT'].includes(getErrorCode(error) ?? '')) {
      throw inputError(`${path} is damaged, or is not Covey's. Restore it from a backup, or use another folder.`);
    }
    throw error;
  }
}

export async function transaction<T>(database: Database.Database, write: () => T): Promise<T> {
  database.exec('BEGIN IMMEDIATE');
  try {
    const result = write();
    database.exec('COMMIT');
    return result;
  } finally {
    if (database.inTransaction) database.exec('ROLLBACK');
  }
}

/** Rows whose one column is `json`. */
export const parseJsonRows = <T>(rows: unknown[]): T[] =>
  (rows as { json: string }[]).map(({ json }) => JSON.parse(json));
