import { basename } from 'node:path';
import type Database from 'libsql';
import { inputError } from '../../shared/errors.js';
import { getErrorCode, getFileSize } from '../../shared/node/files.js';
import { openSqlite } from '../../shared/node/sqlite.js';
import { isDatabaseIntact } from './sqlite-integrity.js';

/** What SQLite reports for a damaged file. A damaged header can give the plain SQLITE_ERROR. */
const DAMAGE_CODES = /^SQLITE_(NOTADB|CORRUPT|ERROR)/;

const REMEDY = 'Restore it from a backup, or start again in another folder.';

/**
 * Opens a database, after checking all of it. The version of its format is the number of `migrations` applied. Add to
 * such a list; never edit it.
 *
 * SQLite takes a missing or empty file for a new database. `evidence` names a file that is only ever written after the
 * database, if there is one. The database has then been lost, and no new one is made.
 */
export function openDatabase(path: string, migrations: readonly string[], evidence?: string): Database.Database {
  const assertNeverUsed = (state: string, usedFile: string | undefined) => {
    if (usedFile) throw inputError(`${path} is ${state}, though "${usedFile}" shows that it was in use. ${REMEDY}`);
  };
  const size = getFileSize(path);
  // SQLite would delete the write-ahead log of an empty database.
  const writeAheadLog = getFileSize(`${path}-wal`) ? `${basename(path)}-wal` : undefined;
  if (!size) assertNeverUsed(size === 0 ? 'empty' : 'missing', evidence ?? writeAheadLog);

  const damagedError = () => inputError(`${path} is damaged, or is not Covey's. ${REMEDY}`);
  const database = openSqlite(path);
  try {
    // On macOS, only `fullfsync` makes the drive write out its own cache.
    database.exec('PRAGMA busy_timeout = 5000; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON');
    const version = readVersion(database);
    if (version > migrations.length) {
      throw inputError(
        `${path} has format ${version}, from a newer Covey; this one reads up to ${migrations.length}. Upgrade Covey.`,
      );
    }
    if (version === 0) assertNeverUsed('empty', evidence);
    if (version < 0 || !isDatabaseIntact(database, migrations.slice(0, version))) throw damagedError();
    useRollbackJournal(database);
    if (version < migrations.length) migrate(database, migrations);
    return database;
  } catch (error) {
    database.close();
    throw DAMAGE_CODES.test(getErrorCode(error) ?? '') ? damagedError() : error;
  }
}

function readVersion(database: Database.Database): number {
  const [{ user_version: version }] = database.prepare('PRAGMA user_version').all() as { user_version: number }[];
  return version;
}

/** Reads the version again under the write lock, since `covey status` and a server may open a database at once. */
function migrate(database: Database.Database, migrations: readonly string[]): void {
  database.exec('BEGIN IMMEDIATE');
  try {
    for (let next = readVersion(database); next < migrations.length; next++)
      database.exec(`${migrations[next]} PRAGMA user_version = ${next + 1}`);
    database.exec('COMMIT');
  } finally {
    if (database.inTransaction) database.exec('ROLLBACK');
  }
}

/**
 * A write-ahead log needs shared memory, which a network disk does not give, and keeps committed rounds outside the
 * database's file. PERSIST is the rollback journal that changes no folder entry in a commit.
 */
function useRollbackJournal(database: Database.Database): void {
  try {
    database.exec('PRAGMA journal_mode = PERSIST');
  } catch (error) {
    // A database of format 1 keeps its write-ahead log for as long as an older server has it open.
    if (getErrorCode(error) !== 'SQLITE_BUSY') throw error;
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
