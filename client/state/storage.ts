import * as z from 'zod';
import { secureRandomHex } from '../../shared/digest.js';
import { inputError } from '../../shared/errors.js';
import type { PrivacySpendingStore } from '../policy/policy.js';
import type { KeyValueStore } from './round-store.js';

/** All that one site stores: a folder, or a browser's database. */
export interface ClientStorage {
  /** The folder's path or the database's name, for error messages. */
  readonly name: string;
  /** Opens the store at a path within the storage. With no path, that is its root. */
  openStore(...path: string[]): KeyValueStore;
}

const identitySchema = z.object({ format: z.literal(1), key: z.string().regex(/^[0-9a-f]{64}$/) });
const spendingSchema = z.object({
  format: z.literal(1),
  runs: z.record(z.string(), z.object({ epsilon: z.number(), delta: z.number() })),
});

async function readJson<Schema extends z.ZodType>(
  storage: ClientStorage,
  name: string,
  schema: Schema,
): Promise<z.output<Schema> | undefined> {
  const bytes = await storage.openStore().get(name);
  try {
    return bytes && schema.parse(JSON.parse(new TextDecoder().decode(bytes)));
  } catch {
    throw inputError(`${storage.name}/${name} is damaged, or comes from a newer Covey. Restore it, or upgrade.`);
  }
}

const writeJson = (storage: ClientStorage, name: string, content: object) =>
  storage.openStore().put(name, new TextEncoder().encode(JSON.stringify(content)), true);

/** The seed of the client's signing key, in hex. The server ties the client's name to that key. */
export async function loadOrCreateKey(storage: ClientStorage): Promise<string> {
  const stored = await readJson(storage, 'identity.json', identitySchema);
  const key = stored?.key ?? secureRandomHex(32);
  if (!stored) await writeJson(storage, 'identity.json', { format: 1, key });
  return key;
}

export const openSpendingStore = (storage: ClientStorage): PrivacySpendingStore => ({
  read: async () => (await readJson(storage, 'privacy-spent.json', spendingSchema))?.runs ?? {},
  write: (runs) => writeJson(storage, 'privacy-spent.json', { format: 1, runs }),
});

export const openRunStore = (storage: ClientStorage, runId: string) => storage.openStore('runs', runId);
