import { join } from 'node:path';
import type { JobView } from '../../federation/dashboard.js';
import { getErrorMessage } from '../../shared/errors.js';
import { DATABASE_FILE } from '../storage/run-files.js';
import { isRunFolder } from '../storage/run-folder.js';
import { openSqliteRunStore } from '../storage/sqlite-run-store.js';
import { type JobRecord, type LeaderTerm, SharedStorageUnavailableError } from '../storage/store-interfaces.js';
import { buildStoredView } from './job-view.js';

async function readView(record: JobRecord, folder: string, term?: LeaderTerm): Promise<JobView> {
  if (term) return buildStoredView(record, term.run(record.name).store);
  if (!isRunFolder(folder)) {
    if (record.last) throw new Error(`${join(folder, DATABASE_FILE)} is missing.`);
    return buildStoredView(record);
  }
  // Naming the folder as evidence of use keeps an emptied database from being set up as a new one.
  const store = openSqliteRunStore(join(folder, DATABASE_FILE), record.last && folder);
  return buildStoredView(record, store).finally(() => store.close());
}

/** Reads a queue's job from its records. If they are deleted or damaged, the view has a warning in place of its rounds. */
export async function readStoredView(record: JobRecord, folder: string, term?: LeaderTerm): Promise<JobView> {
  try {
    return await readView(record, folder, term);
  } catch (error) {
    if (error instanceof SharedStorageUnavailableError) throw error;
    const message = `This job's rounds cannot be shown. ${getErrorMessage(error)}`;
    return {
      ...(await buildStoredView(record)),
      round: record.last?.round ?? 0,
      kept: record.last,
      totals: undefined,
      warnings: { listed: [{ round: 0, message }], droppedCount: 0 },
    };
  }
}
