import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type Libsql from 'libsql';
import { getErrorMessage } from '../errors.js';
import { isInstalled, MissingPackageError, readOptionalDependencies } from './optional-packages.js';

const require = createRequire(import.meta.url);

/** libsql has an optional dependency for each platform's binary, so `--omit=optional` leaves it with none. */
function loadLibsql(): typeof Libsql {
  try {
    return require('libsql');
  } catch (error) {
    const manifestPath = join(dirname(require.resolve('libsql')), 'package.json');
    const [binary] = /@libsql\/[\w-]+/.exec(getErrorMessage(error).split('\n')[0]) ?? [];
    const isMissing = binary && binary in readOptionalDependencies(manifestPath) && !isInstalled(binary, manifestPath);
    if (!isMissing) throw error;
    throw new MissingPackageError("SQLite, which holds Covey's records and locks,", [binary], manifestPath);
  }
}

export const openSqlite = (path: string): Libsql.Database => new (loadLibsql())(path);
