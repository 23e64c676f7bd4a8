import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { inputError } from '../../shared/errors.js';
import { ignoreNotFound, OWNER_ONLY, readWholeFile, writeAtomically } from '../../shared/node/files.js';
import { sha256Sync } from '../../shared/node/hash.js';
import type { BlobStore } from './store-interfaces.js';

export const createFolderBlobStore = (folder: string): BlobStore => ({
  async put(bytes) {
    const digest = sha256Sync(bytes);
    await writeAtomically(join(folder, digest), bytes, { mode: OWNER_ONLY });
    return digest;
  },
  async get(digest) {
    const path = join(folder, digest);
    const bytes = await readWholeFile(path).catch(ignoreNotFound);
    if (bytes && sha256Sync(bytes) === digest) return bytes;
    throw inputError(
      `${path} is ${bytes ? 'damaged' : 'missing'}. Restore it from a backup, or start again in another folder.`,
    );
  },
  async keepOnly(digests) {
    const names = (await readdir(folder).catch(ignoreNotFound)) ?? [];
    for (const name of names) if (!digests.includes(name)) await rm(join(folder, name), { force: true });
  },
});
