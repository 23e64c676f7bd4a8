import { readdir, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { inputError } from '../../shared/errors.js';
import { ifAbsent, OWNER_ONLY, readWhole, writeAtomically } from '../../shared/node/files.js';
import { tryLock } from '../../shared/node/lock.js';
import type { Home } from '../home.js';

export const statePath = (name: string) =>
  join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'covey', name);

export const folderHome = (stateFolder: string): Home => ({
  name: stateFolder,
  shelf(...path) {
    const folder = join(stateFolder, ...path);
    return {
      get: (name) => readWhole(join(folder, name)).catch(ifAbsent),
      put: (name, bytes, durable) => writeAtomically(join(folder, name), bytes, { durable, mode: OWNER_ONLY }),
      list: async () => (await readdir(folder).catch(ifAbsent)) ?? [],
      delete: (name) => rm(join(folder, name), { force: true }),
    };
  },
});

/** Holds a state folder during `work`. */
export async function claiming<T>(folder: string, work: () => Promise<T>): Promise<T> {
  const unlock = tryLock(folder);
  if (!unlock) throw inputError(`Another client is using ${folder}. Give this one its own name or state folder.`);
  return work().finally(unlock);
}
