import * as z from 'zod';
import { secretHex } from '../shared/digest.js';
import { inputError } from '../shared/errors.js';
import type { Shelf } from './ledger.js';
import type { Spending } from './policy.js';

/** All that one site stores: a folder, or a browser's database. */
export interface Home {
  /** For messages. */
  readonly name: string;
  /** With no path, the top one. */
  shelf(...path: string[]): Shelf;
}

const identitySchema = z.object({ format: z.literal(1), key: z.string().regex(/^[0-9a-f]{64}$/) });
const spendingSchema = z.object({
  format: z.literal(1),
  runs: z.record(z.string(), z.object({ epsilon: z.number(), delta: z.number() })),
});

async function readJson<Schema extends z.ZodType>(
  home: Home,
  name: string,
  schema: Schema,
): Promise<z.output<Schema> | undefined> {
  const bytes = await home.shelf().get(name);
  try {
    return bytes && schema.parse(JSON.parse(new TextDecoder().decode(bytes)));
  } catch {
    throw inputError(`${home.name}/${name} is damaged, or comes from a newer Covey. Restore it, or upgrade.`);
  }
}

const writeJson = (home: Home, name: string, content: object) =>
  home.shelf().put(name, new TextEncoder().encode(JSON.stringify(content)), true);

/** The secret that a client's name belongs to. It is made on first use. */
export async function loadKey(home: Home): Promise<string> {
  const stored = await readJson(home, 'identity.json', identitySchema);
  const key = stored?.key ?? secretHex(32);
  if (!stored) await writeJson(home, 'identity.json', { format: 1, key });
  return key;
}

export const spendingIn = (home: Home): Spending => ({
  read: async () => (await readJson(home, 'privacy-spent.json', spendingSchema))?.runs ?? {},
  write: (runs) => writeJson(home, 'privacy-spent.json', { format: 1, runs }),
});

export const runShelf = (home: Home, runId: string) => home.shelf('runs', runId);
