import { type LoadedDataset, loadDataset } from '../../datasets/node/load.js';
import { loadTexts } from '../../datasets/node/load-texts.js';
import type { AnyRows } from '../../datasets/rows.js';
import type { Checkpoint } from '../../models/language/checkpoint.js';
import { isLanguage } from '../../models/language/options.js';
import type { Transfer } from '../../shared/assets.js';
import { SeededRandom } from '../../shared/random.js';
import type { Checkpoints } from '../instance.js';
import { type Job, modelsOf, tableOptions, trainsLanguage } from '../job.js';

/** One site's data, or the server's, read as the job's models need it. */
export function loadOwnData(job: Job, path: string): Promise<LoadedDataset<AnyRows>> {
  return trainsLanguage(job) ? loadTexts({ path }, new SeededRandom(job.seed)) : loadDataset(path, tableOptions(job));
}

/** Brings every checkpoint that the job names into the cache, from the Hugging Face Hub or from a folder. */
export async function importCheckpoints(job: Job, onTransfer?: (event: Transfer) => void): Promise<Checkpoints> {
  const checkpoints = new Map<string, Checkpoint>();
  for (const [name, options] of modelsOf(job)) {
    if (!isLanguage(options) || options.from === undefined) continue;
    const { importCheckpoint } = await import('../../models/language/node/import.js');
    checkpoints.set(name, await importCheckpoint(options, options.from, onTransfer));
  }
  return checkpoints;
}
