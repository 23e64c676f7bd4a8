import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { secretHex } from '../../shared/digest.js';
import { inputError } from '../../shared/errors.js';
import { ifAbsent, writeAtomically } from '../../shared/node/files.js';
import type { Shelf } from '../ledger.js';

const OWNER_ONLY = 0o600;
const identitySchema = z.object({ format: z.literal(1), key: z.string().regex(/^[0-9a-f]{64}$/) });

/** The secret that a client's name belongs to. It is made on first use. */
export async function loadKey(stateFolder: string): Promise<string> {
  const path = join(stateFolder, 'identity.json');
  const text = await readFile(path, 'utf8').catch(ifAbsent);
  if (text === undefined) {
    const identity: z.output<typeof identitySchema> = { format: 1, key: secretHex(32) };
    await writeAtomically(path, JSON.stringify(identity), { mode: OWNER_ONLY });
    return identity.key;
  }
  try {
    return identitySchema.parse(JSON.parse(text)).key;
  } catch {
    throw inputError(`${path} is damaged, or comes from a newer Covey. Restore it, or upgrade.`);
  }
}

export function folderShelf(stateFolder: string, runId: string): Shelf {
  const folder = join(stateFolder, 'runs', runId);
  return {
    get: (name) => readFile(join(folder, name)).catch(ifAbsent),
    put: (name, bytes, durable) => writeAtomically(join(folder, name), bytes, { durable, mode: OWNER_ONLY }),
    list: async () => (await readdir(folder).catch(ifAbsent)) ?? [],
    delete: (name) => rm(join(folder, name), { force: true }),
  };
}
