import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Job, jobSchema } from '../../federation/job.js';
import { type EngineRecord, RELEASE_SETTINGS } from '../../kernels/engine-settings.js';
import { CHECKPOINT_FILES } from '../../models/language/saving.js';
import { inputError } from '../../shared/errors.js';
import { getFileSize, writeAtomically, writeFiles } from '../../shared/node/files.js';
import { tryLock } from '../../shared/node/lock.js';
import type { RoundSummary } from '../events.js';
import { createFolderBlobStore } from './folder-blob-store.js';
import { DATABASE_FILE, METRICS_FILE, REPORT_FILE, RESULT_FILES, SHARED_MARKER_FILE } from './run-files.js';
import { openSqliteRunStore } from './sqlite-run-store.js';
import { STATISTICS_FILE } from './statistics-file.js';
import type { RunRecord, RunStorage } from './store-interfaces.js';

export { METRICS_FILE };

/** What a run writes, and so might overwrite or delete. */
const RESERVED_NAMES = [
  'blobs',
  'spool',
  'clients',
  'groups',
  REPORT_FILE,
  METRICS_FILE,
  STATISTICS_FILE,
  ...Object.values(CHECKPOINT_FILES),
];
const findReservedName = (folder: string) => RESERVED_NAMES.find((name) => existsSync(join(folder, name)));

export interface RunFolder extends RunStorage {
  readonly path: string;
  /** For files that need not survive a restart. */
  readonly spoolPath: string;
  /** Writes outputs of the run, such as a model's files, and returns the path of the first. */
  writeFiles(files: Readonly<Record<string, Uint8Array | string>>): Promise<string>;
  /** Throws if the stored run is not whole. Call it before anything is written. */
  verify(): Promise<void>;
  close(): Promise<void>;
}

export const isRunFolder = (folder: string) => existsSync(join(folder, DATABASE_FILE));

/** Locks a folder for this process, and returns the function that unlocks it. */
export function lockFolder(folder: string): () => void {
  const unlock = tryLock(folder);
  if (!unlock) throw inputError(`Another Covey is running in ${folder}. Stop it, or choose another --out.`);
  return unlock;
}

/** Locks the folder and opens its stores. With `shared` storage, the folder holds only the run's outputs. */
export function openRunFolder(folder: string, shared?: RunStorage): RunFolder {
  const isMarked = existsSync(join(folder, SHARED_MARKER_FILE));
  if (shared ? isRunFolder(folder) : isMarked)
    throw inputError(
      `${folder} belongs to a run ${shared ? 'without' : 'with'} --database. Start it the same way, or choose another --out.`,
    );
  const databasePath = join(folder, DATABASE_FILE);
  const reservedName = findReservedName(folder);
  if (reservedName && !isRunFolder(folder) && !isMarked)
    throw inputError(
      `${folder} is not a run folder, since ${shared ? join(folder, SHARED_MARKER_FILE) : databasePath} is missing, and a run would overwrite its "${reservedName}". Choose another --out, or restore that file from a backup.`,
    );
  const unlock = lockFolder(folder);
  try {
    if (shared) writeFileSync(join(folder, SHARED_MARKER_FILE), '');
    const store = shared?.store ?? openSqliteRunStore(databasePath, reservedName);
    const blobs = shared?.blobs ?? createFolderBlobStore(join(folder, 'blobs'));
    return {
      path: folder,
      store,
      blobs,
      spoolPath: join(folder, 'spool'),
      writeFiles: (files) => writeFiles(folder, files),
      verify: () => verifyRun(folder, { store, blobs }, shared ? 'The database' : databasePath),
      close: () => store.close().finally(unlock),
    };
  } catch (error) {
    unlock();
    throw error;
  }
}

/** The records must account for the results in the folder, and every blob that they name must match its digest. */
async function verifyRun(folder: string, { store, blobs }: RunStorage, database: string): Promise<void> {
  const checkpoint = await store.checkpoint();
  const resultFile = RESULT_FILES.find((name) => getFileSize(join(folder, name)));
  if (resultFile && !checkpoint)
    throw inputError(
      `${database} holds no round of this run, though ${join(folder, resultFile)} comes from one. Restore it from a backup, or choose another --out.`,
    );
  if (checkpoint) await blobs.get(checkpoint.stateDigest);
  for (const digest of Object.values((await store.openRound())?.entries ?? {})) await blobs.get(digest);
}

/** The folder of a run that need not survive its process. It is not locked, and no file in it is synced to disk. */
export const openTransientRunFolder = (folder: string, storage: RunStorage): RunFolder => ({
  ...storage,
  path: folder,
  spoolPath: join(folder, 'spool'),
  async writeFiles(files) {
    for (const [name, content] of Object.entries(files))
      await writeAtomically(join(folder, name), content, { durable: false });
    return join(folder, Object.keys(files)[0]);
  },
  async verify() {},
  close: () => storage.store.close(),
});

/** What a stored run last computed with. */
export const getEngineRecord = ({ backend, engine = RELEASE_SETTINGS }: RunRecord): EngineRecord => ({
  backend,
  ...engine,
});

export interface RunStatus {
  /** A run that is `interrupted`, `failed` or `cancelled` goes on from its last round when its command is repeated. */
  readonly state: 'running' | 'finished' | 'interrupted' | 'failed' | 'cancelled';
  readonly failure?: string;
  readonly endedEarly?: string;
  readonly method: string;
  /** With no paths. */
  readonly job: Job;
  /** The last committed round. */
  readonly round: number;
  readonly rounds: number;
  readonly history: readonly RoundSummary[];
  /** Under early stopping, the best round so far. */
  readonly kept?: RoundSummary;
  readonly engine: EngineRecord;
}

/** "Running" is never stored. It is read from the folder's lock, so a dead server cannot appear to run. */
export async function readStatus(folder: string): Promise<RunStatus> {
  const noRunError = inputError(`${folder} holds no run. Give the folder that was passed as --out.`);
  if (!isRunFolder(folder)) throw noRunError;
  const unlock = tryLock(folder, 0);
  const isLocked = !unlock;
  unlock?.();
  const store = openSqliteRunStore(join(folder, DATABASE_FILE), findReservedName(folder));
  try {
    const run = await store.run();
    const history = await store.history();
    if (!run) throw noRunError;
    const job = jobSchema.parse(run.job);
    const { rounds, method } = job;
    let state: RunStatus['state'] = isLocked ? 'running' : 'interrupted';
    const round = history.at(-1)?.round ?? 0;
    if (round >= rounds || run.endedEarly) state = 'finished';
    if (run.failure) state = run.isCancelled ? 'cancelled' : 'failed';
    return {
      state,
      failure: run.failure,
      endedEarly: run.endedEarly,
      method: method.name,
      job,
      round,
      rounds,
      history,
      kept: job.train.earlyStopping && (await store.checkpoint())?.kept?.summary,
      engine: getEngineRecord(run),
    };
  } finally {
    await store.close();
  }
}
