import * as z from 'zod';
import type { EngineRecord } from '../../kernels/engine-settings.js';
import { Mutex } from '../../shared/async/mutex.js';
import { secureRandomHex, sha256 } from '../../shared/digest.js';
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
const lastRunSchema = z.object({ format: z.literal(1), runId: z.string(), hasEnded: z.boolean() });

const engineRecordSchema = z.object({
  format: z.literal(1),
  backend: z.string(),
  threads: z.int().positive(),
  largeModelThreads: z.int().positive(),
  memoryBytes: z.int().positive().optional(),
  tuning: z.string().optional(),
});

const ledgerEntriesSchema = z.record(
  z.string(),
  z.object({
    epsilon: z.number(),
    delta: z.number(),
    committedRound: z.number().optional(),
    startId: z.string().optional(),
    answered: z.array(z.object({ noiseMultiplier: z.number(), count: z.number() })).optional(),
    countedSums: z.array(z.string()).optional(),
    restoredTo: z.array(z.number()).optional(),
    steps: z.array(z.object({ q: z.number(), noiseMultiplier: z.number(), count: z.number() })).optional(),
  }),
);
/** A checksum is taken over the parsed entries, whose keys are in the schema's order. */
const hashLedger = (runs: z.output<typeof ledgerEntriesSchema>) => sha256(JSON.stringify(runs));
const ledgerSchema = z.discriminatedUnion('format', [
  z.object({ format: z.literal(1), runs: ledgerEntriesSchema }),
  z
    .object({ format: z.literal([2, 3]), runs: ledgerEntriesSchema, sha256: z.string() })
    .refine(async (ledger) => ledger.sha256 === (await hashLedger(ledger.runs))),
]);

async function readJson<Schema extends z.ZodType>(
  storage: ClientStorage,
  name: string,
  schema: Schema,
  folder: readonly string[] = [],
): Promise<z.output<Schema> | undefined> {
  const bytes = await storage.openStore(...folder).get(name);
  try {
    return bytes && (await schema.parseAsync(JSON.parse(new TextDecoder().decode(bytes))));
  } catch {
    const path = [storage.name, ...folder, name].join('/');
    throw inputError(`${path} is damaged, or comes from a newer Covey. Restore it, or upgrade.`);
  }
}

const writeJson = (storage: ClientStorage, name: string, content: object, folder: readonly string[] = []) =>
  storage.openStore(...folder).put(name, new TextEncoder().encode(JSON.stringify(content)), true);

/** An app may join and fetch a model at once, and both must get the same new key. */
const keyMutex = new Mutex();

/** The seed of the client's signing key, in hex. The server ties the client's name to that key. */
export const loadOrCreateKey = (storage: ClientStorage): Promise<string> =>
  keyMutex.runExclusive(async () => {
    const stored = await readJson(storage, 'identity.json', identitySchema);
    const key = stored?.key ?? secureRandomHex(32);
    if (!stored) await writeJson(storage, 'identity.json', { format: 1, key });
    return key;
  });

export const openSpendingStore = (storage: ClientStorage): PrivacySpendingStore => ({
  read: async () => (await readJson(storage, 'privacy-spent.json', ledgerSchema))?.runs ?? {},
  async write(entries) {
    const runs = ledgerEntriesSchema.parse(entries);
    // Format 3 adds `steps`. A ledger without any stays one that older versions can read.
    const format = Object.values(runs).some(({ steps }) => steps) ? 3 : 2;
    await writeJson(storage, 'privacy-spent.json', { format, runs, sha256: await hashLedger(runs) });
  },
});

/** The run that the site last joined, and whether it has heard of that run's end. */
export const readLastRun = (storage: ClientStorage) => readJson(storage, 'last-run.json', lastRunSchema);

export const writeLastRun = (storage: ClientStorage, runId: string, hasEnded: boolean) =>
  writeJson(storage, 'last-run.json', { format: 1, runId, hasEnded });

const runFolder = (runId: string) => ['runs', runId];

export const openRunStore = (storage: ClientStorage, runId: string) => storage.openStore(...runFolder(runId));

/** What the site computes with in a run. */
export const readEngineRecord = (storage: ClientStorage, runId: string): Promise<EngineRecord | undefined> =>
  readJson(storage, 'engine.json', engineRecordSchema, runFolder(runId));

export const writeEngineRecord = (storage: ClientStorage, runId: string, record: EngineRecord) =>
  writeJson(storage, 'engine.json', { format: 1, ...record }, runFolder(runId));
