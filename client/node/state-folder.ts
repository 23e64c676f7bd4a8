import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { secretHex } from '../../shared/digest.js';
import { inputError } from '../../shared/errors.js';
import { ifAbsent, OWNER_ONLY, readWhole, writeAtomically } from '../../shared/node/files.js';
import type { Shelf } from '../ledger.js';
import type { Spending } from '../policy.js';

const identitySchema = z.object({ format: z.literal(1), key: z.string().regex(/^[0-9a-f]{64}$/) });
const spendingSchema = z.object({
  format: z.literal(1),
  runs: z.record(z.string(), z.object({ epsilon: z.number(), delta: z.number() })),
});

async function readJson<Schema extends z.ZodType>(path: string, schema: Schema): Promise<z.output<Schema> | undefined> {
  const text = await readFile(path, 'utf8').catch(ifAbsent);
  try {
    return text === undefined ? undefined : schema.parse(JSON.parse(text));
  } catch {
    throw inputError(`${path} is damaged, or comes from a newer Covey. Restore it, or upgrade.`);
  }
}

const writeJson = (path: string, content: object) =>
  writeAtomically(path, JSON.stringify(content), { mode: OWNER_ONLY });

/** The secret that a client's name belongs to. It is made on first use. */
export async function loadKey(stateFolder: string): Promise<string> {
  const path = join(stateFolder, 'identity.json');
  const stored = await readJson(path, identitySchema);
  const key = stored?.key ?? secretHex(32);
  if (!stored) await writeJson(path, { format: 1, key });
  return key;
}

export function folderSpending(stateFolder: string): Spending {
  const path = join(stateFolder, 'privacy-spent.json');
  return {
    read: async () => (await readJson(path, spendingSchema))?.runs ?? {},
    write: (runs) => writeJson(path, { format: 1, runs }),
  };
}

export function folderShelf(stateFolder: string, runId: string): Shelf {
  const folder = join(stateFolder, 'runs', runId);
  return {
    get: (name) => readWhole(join(folder, name)).catch(ifAbsent),
    put: (name, bytes, durable) => writeAtomically(join(folder, name), bytes, { durable, mode: OWNER_ONLY }),
    list: async () => (await readdir(folder).catch(ifAbsent)) ?? [],
    delete: (name) => rm(join(folder, name), { force: true }),
  };
}
