import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type Database from 'libsql';
import { sleep } from '../async/abort.js';
import { inputError, isDiskFull } from '../errors.js';
import { describeFileError, getErrorCode } from './files.js';
import { MissingPackageError } from './optional-packages.js';
import { openSqlite } from './sqlite.js';

/**
 * Locks a folder and returns the function that unlocks it, or undefined if another process holds the lock. SQLite takes
 * the lock, so the operating system releases it when its holder dies, and it can never be stale.
 */
export function tryLock(folder: string, waitMs = 1000): (() => void) | undefined {
  let lock: Database.Database | undefined;
  try {
    mkdirSync(folder, { recursive: true });
    lock = openSqlite(join(folder, 'covey.lock'));
    lock.exec(`PRAGMA busy_timeout = ${waitMs}; PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE`);
    const held = lock;
    return () => void held.close();
  } catch (error) {
    lock?.close();
    if (getErrorCode(error) === 'SQLITE_BUSY') return undefined;
    if (isDiskFull(error) || error instanceof MissingPackageError) throw error;
    throw inputError(`Cannot use ${folder} as a folder: ${describeFileError(error)}.`);
  }
}

const RETRY_MS = 200;

/** Waits for a folder's lock, however long that takes, and holds it during `work`. */
export async function withLock<T>(folder: string, work: () => Promise<T>): Promise<T> {
  let unlock = tryLock(folder, 0);
  for (; !unlock; unlock = tryLock(folder, 0)) await sleep(RETRY_MS * (0.5 + Math.random()));
  return work().finally(unlock);
}
