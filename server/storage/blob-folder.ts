import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { inputError } from '../../shared/errors.js';
import { ifAbsent, OWNER_ONLY, readWhole, writeAtomically } from '../../shared/node/files.js';
import { digestOf } from '../../shared/node/hash.js';
import type { BlobStore } from './storage.js';

export const blobFolder = (folder: string): BlobStore => ({
  async put(bytes) {
    const digest = digestOf(bytes);
    await writeAtomically(join(folder, digest), bytes, { mode: OWNER_ONLY });
    return digest;
  },
  async get(digest) {
    const path = join(folder, digest);
    const bytes = await readWhole(path).catch(ifAbsent);
    if (bytes && digestOf(bytes) === digest) return bytes;
    throw inputError(
      `${path} is ${bytes ? 'damaged' : 'missing'}. Restore it from a backup, or start again in another folder.`,
    );
  },
  async keepOnly(digests) {
    const names = (await readdir(folder).catch(ifAbsent)) ?? [];
    for (const name of names) if (!digests.includes(name)) await rm(join(folder, name), { force: true });
  },
});
