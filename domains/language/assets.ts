import { type Job, NAMED_MODEL_PREFIX, SERVER_MODEL_KEY } from '../../federation/job.js';
import {
  checkpointManifestSchema,
  type LanguageCheckpoint,
  listCheckpointAssets,
  openCheckpoint,
} from '../../models/language/checkpoint.js';
import { inputError } from '../../shared/errors.js';
import type { AssetDownloader, AssetOffer, JobAssets } from '../adapter.js';
import { listModels } from '../job-models.js';
import { decodePublicPool } from './public-pool.js';

/** Downloads the public pool and the checkpoints. Of other groups' models and the server's, only the tokenizer is needed. */
export async function fetchLanguageAssets(
  job: Job,
  { manifests, poolJson }: AssetOffer,
  groups: readonly (string | undefined)[],
  { assets, download, downloadLater = download, read }: AssetDownloader,
): Promise<JobAssets> {
  const models = listModels(job);
  const usedModels = new Set(groups.map((group) => (group !== undefined && models.has(group) ? group : '')));
  const checkpoints = new Map<string, LanguageCheckpoint>();
  for (const [key, json] of Object.entries(manifests)) {
    const { data: manifest } = checkpointManifestSchema.safeParse(JSON.parse(json));
    if (!manifest) throw inputError("This client cannot read the server's checkpoints. It may need an upgrade.");
    if (!assets) throw inputError('The job starts from a checkpoint, and this client has nowhere to keep one.');
    const needsWeights = usedModels.has(key) || (key.startsWith(NAMED_MODEL_PREFIX) && key !== SERVER_MODEL_KEY);
    await download(manifest.tokenizer, manifest.name);
    if (needsWeights) for (const asset of listCheckpointAssets(manifest)) await downloadLater(asset, manifest.name);
    checkpoints.set(key, await openCheckpoint(manifest, assets));
  }
  return { checkpoints, publicPool: poolJson ? decodePublicPool(await read(poolJson, 'the public pool')) : undefined };
}
