import { readdirSync, rmSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { inputError } from '../../shared/errors.js';
import {
  ignoreNotFound,
  OWNER_ONLY,
  readWholeFile,
  writeAtomically,
  writeAtomicallySync,
} from '../../shared/node/files.js';
import { tryLock } from '../../shared/node/lock.js';
import type { ClientStorage } from '../state/storage.js';

export const defaultStatePath = (name: string) =>
  join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'covey', name);

const MAX_SYNC_WRITE_BYTES = 2 ** 20;

const isAbsent = (path: string) => !statSync(path, { throwIfNoEntry: false });

/**
 * A site's state in a folder. Small operations are synchronous, which is faster than the thread pool when a
 * simulation's worker goes through hundreds of clients a second.
 */
export const folderStorage = (stateFolder: string): ClientStorage => ({
  name: stateFolder,
  openStore(...path) {
    const folder = join(stateFolder, ...path);
    return {
      locate: (name) => join(folder, name),
      get: async (name) =>
        isAbsent(join(folder, name)) ? undefined : readWholeFile(join(folder, name)).catch(ignoreNotFound),
      put: async (name, bytes, durable) =>
        durable || bytes.length > MAX_SYNC_WRITE_BYTES
          ? writeAtomically(join(folder, name), bytes, { durable, mode: OWNER_ONLY })
          : writeAtomicallySync(join(folder, name), bytes, OWNER_ONLY),
      list: async () => (isAbsent(folder) ? [] : readdirSync(folder)),
      delete: async (name) => rmSync(join(folder, name), { force: true }),
    };
  },
});

/** Locks a state folder against other processes during `work`. */
export async function withStateLock<T>(folder: string, work: () => Promise<T>): Promise<T> {
  const unlock = tryLock(folder);
  if (!unlock) throw inputError(`Another client is using ${folder}. Give this one its own name or state folder.`);
  return work().finally(unlock);
}
