// What a run folder's files show without its database, so that commands which only use a model need not load SQLite.
import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { CHECKPOINT_FILES } from '../../models/language/saving.js';
import { inputError } from '../../shared/errors.js';

export const DATABASE_FILE = 'run.sqlite';
/** Marks a folder that has only the outputs of a run, whose records are in a shared database. */
export const SHARED_MARKER_FILE = 'run.shared';
export const METRICS_FILE = 'metrics.jsonl';
export const REPORT_FILE = 'report.html';
/** What a run writes only after it has committed a round. */
export const RESULT_FILES = [CHECKPOINT_FILES.weights, CHECKPOINT_FILES.adapterWeights, METRICS_FILE];

/** Throws if `path` is the folder of a run that has no model to use yet. */
export function checkRunHasModel(path: string): void {
  const exists = (name: string) => existsSync(join(path, name));
  const hasResults = () => RESULT_FILES.some((name) => exists(name) && statSync(join(path, name)).size > 0);
  if ([DATABASE_FILE, SHARED_MARKER_FILE].some(exists) && !hasResults())
    throw inputError(`The run in ${path} has not committed a round yet, so it has no model.`);
}
