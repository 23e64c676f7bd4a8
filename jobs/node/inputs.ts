import { inMemoryFile } from '../../datasets/data-file.js';
import type { LoadedDataset } from '../../datasets/node/load.js';
import type { TextSource } from '../../datasets/node/load-texts.js';
import type { AnyRows } from '../../datasets/rows.js';
import type { RecordFields, ResolvedJob } from '../../domains/adapter.js';
import { getJobAdapter } from '../../domains/index.js';
import type { ImportHost, ImportOptions } from '../../domains/node/adapter.js';
import { loadNodeAdapter } from '../../domains/node/index.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { type DataContext, getSiteRecordFields } from '../data-reading-context.js';
import { createMethodFinder } from '../plugin-registry.js';
import { readSourceUrl } from '../read-source-url.js';

/** Reads a path, a generator or a plugin's data source, as the job's kind of model needs it. */
export async function loadData(
  { job, plugins }: Pick<ResolvedJob, 'job' | 'plugins'>,
  source: TextSource,
  random: SeededRandom,
  fields?: RecordFields,
): Promise<LoadedDataset<AnyRows>> {
  const file = await readSourceUrl(source.path, plugins);
  if (!file) return (await loadNodeAdapter(job)).loadData(job, source, random, fields);
  return { train: await getJobAdapter(job).readFile(inMemoryFile(file), job, fields), digest: sha256Sync(file.bytes) };
}

/** One site's data, or the server's. */
export function loadLocalData(context: DataContext, source: TextSource): Promise<LoadedDataset<AnyRows>> {
  return loadData(context, source, new SeededRandom(context.job.seed), getSiteRecordFields(context));
}

export const createImportOptions = (resolved: ResolvedJob, host: ImportHost): ImportOptions => ({
  ...host,
  findMethod: createMethodFinder(resolved.plugins),
  loadData: (source, random) => loadData(resolved, source, random),
});
