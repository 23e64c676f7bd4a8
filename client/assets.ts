import type { Checkpoints } from '../methods/instance.js';
import { type Job, modelsOf, NAMED, SERVERS } from '../methods/job.js';
import { decodePool } from '../methods/pool.js';
import { decodeProvisions, type EncoderHost, openSupplies } from '../methods/ranking/zoo.js';
import { assetsOf, type Checkpoint, manifestSchema, openCheckpoint } from '../models/language/checkpoint.js';
import { encoderAssets } from '../models/text/encoder.js';
import { type Asset, type Assets, assetSchema, type Transfer } from '../shared/assets.js';
import { CoveyError, inputError } from '../shared/errors.js';
import { Disconnected } from './transport.js';

export interface AssetSource extends EncoderHost {
  chunks(digest: string, offset: number): AsyncIterable<Uint8Array>;
  onEvent?(event: Transfer): void;
}

async function obtain(assets: Assets, asset: Asset, what: string, { chunks, onEvent }: AssetSource): Promise<void> {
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
    throw error instanceof CoveyError && error.code === 'payload' ? new Disconnected(error.message) : error;
  }
}

/** Fetches what this process lacks of the job's checkpoints. Of the groups' models, it takes the weights only of its own. */
export async function fetchCheckpoints(
  job: Job,
  manifests: Readonly<Record<string, string>>,
  groups: readonly (string | undefined)[],
  source: AssetSource,
): Promise<Checkpoints> {
  const models = modelsOf(job);
  const used = new Set(groups.map((group) => (group !== undefined && models.has(group) ? group : '')));
  const checkpoints = new Map<string, Checkpoint>();
  for (const [name, json] of Object.entries(manifests)) {
    const { assets } = source;
    const { data: manifest } = manifestSchema.safeParse(JSON.parse(json));
    if (!manifest) throw inputError("This client cannot read the server's checkpoints. It may need an upgrade.");
    if (!assets) throw inputError('The job starts from a checkpoint, and this client has nowhere to keep one.');
    const computes = used.has(name) || (name.startsWith(NAMED) && name !== SERVERS);
    for (const asset of computes ? assetsOf(manifest) : [manifest.tokenizer])
      await obtain(assets, asset, manifest.name, source);
    checkpoints.set(name, await openCheckpoint(manifest, assets));
  }
  return checkpoints;
}

async function fetchWhole(assetJson: string, what: string, source: AssetSource): Promise<Uint8Array> {
  if (!source.assets) throw inputError(`This client has nowhere to keep ${what}.`);
  const asset = assetSchema.parse(JSON.parse(assetJson));
  await obtain(source.assets, asset, what, source);
  return source.assets.read(asset);
}

export const fetchPool = async (assetJson: string, source: AssetSource) =>
  decodePool(await fetchWhole(assetJson, 'the public pool', source));

/** A ranking model's catalogue, encoder and base. They come whole, so asking for them shows nothing of the client's data. */
export async function fetchSupplies(assetJson: string, source: AssetSource) {
  const provisions = decodeProvisions(await fetchWhole(assetJson, 'the catalogue', source));
  for (const asset of encoderAssets(provisions.encoder))
    await obtain(source.assets as Assets, asset, 'the text encoder', source);
  return openSupplies(provisions, source);
}
