import { decodePublicPool } from '../../domains/language/public-pool.js';
import { decodeRankerAssets, type EncoderHost, loadRankerAssets } from '../../domains/ranking/assets.js';
import { type Job, listModels, NAMED_MODEL_PREFIX, SERVER_MODEL_KEY } from '../../federation/job.js';
import type { Checkpoints } from '../../jobs/instance.js';
import {
  checkpointManifestSchema,
  type LanguageCheckpoint,
  listCheckpointAssets,
  openCheckpoint,
} from '../../models/language/checkpoint.js';
import { listEncoderAssets } from '../../models/text/encoder.js';
import { type Asset, type AssetStore, assetSchema, type TransferEvent } from '../../shared/assets.js';
import { CoveyError, inputError } from '../../shared/errors.js';
import { DisconnectedError } from '../transport/transport.js';

export interface AssetSource extends EncoderHost {
  chunks(digest: string, offset: number): AsyncIterable<Uint8Array>;
  onEvent?(event: TransferEvent): void;
}

async function ensureAsset(
  assets: AssetStore,
  asset: Asset,
  what: string,
  { chunks, onEvent }: AssetSource,
): Promise<void> {
  if (await assets.has(asset)) return;
  try {
    await assets.receive(asset, async function* (offset) {
      let doneBytes = offset;
      for await (const chunk of chunks(asset.digest, offset)) {
        doneBytes += chunk.length;
        if (doneBytes > asset.size)
          throw new CoveyError('failed', `The server sent more of ${what} than it announced.`);
        onEvent?.({ event: 'transfer', what: `Fetching ${what}`, doneBytes, totalBytes: asset.size });
        yield chunk;
      }
    });
  } catch (error) {
    throw error instanceof CoveyError && error.code === 'payload' ? new DisconnectedError(error.message) : error;
  }
}

/** Fetches what this process lacks of the job's checkpoints. Of the groups' models, it takes the weights only of its own. */
export async function fetchCheckpoints(
  job: Job,
  manifests: Readonly<Record<string, string>>,
  groups: readonly (string | undefined)[],
  source: AssetSource,
): Promise<Checkpoints> {
  const models = listModels(job);
  const usedModels = new Set(groups.map((group) => (group !== undefined && models.has(group) ? group : '')));
  const checkpoints = new Map<string, LanguageCheckpoint>();
  for (const [name, json] of Object.entries(manifests)) {
    const { assets } = source;
    const { data: manifest } = checkpointManifestSchema.safeParse(JSON.parse(json));
    if (!manifest) throw inputError("This client cannot read the server's checkpoints. It may need an upgrade.");
    if (!assets) throw inputError('The job starts from a checkpoint, and this client has nowhere to keep one.');
    const needsWeights = usedModels.has(name) || (name.startsWith(NAMED_MODEL_PREFIX) && name !== SERVER_MODEL_KEY);
    for (const asset of needsWeights ? listCheckpointAssets(manifest) : [manifest.tokenizer])
      await ensureAsset(assets, asset, manifest.name, source);
    checkpoints.set(name, await openCheckpoint(manifest, assets));
  }
  return checkpoints;
}

async function fetchAssetBytes(assetJson: string, what: string, source: AssetSource): Promise<Uint8Array> {
  if (!source.assets) throw inputError(`This client has nowhere to keep ${what}.`);
  const asset = assetSchema.parse(JSON.parse(assetJson));
  await ensureAsset(source.assets, asset, what, source);
  return source.assets.read(asset);
}

export const fetchPublicPool = async (assetJson: string, source: AssetSource) =>
  decodePublicPool(await fetchAssetBytes(assetJson, 'the public pool', source));

/** A ranking model's catalogue, encoder and base. They come whole, so asking for them shows nothing of the client's data. */
export async function fetchRankerAssets(assetJson: string, source: AssetSource) {
  const rankerAssets = decodeRankerAssets(await fetchAssetBytes(assetJson, 'the catalogue', source));
  for (const asset of listEncoderAssets(rankerAssets.encoder))
    await ensureAsset(source.assets as AssetStore, asset, 'the text encoder', source);
  return loadRankerAssets(rankerAssets, source);
}
