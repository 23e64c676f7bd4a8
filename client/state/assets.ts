import type { AssetDownloader } from '../../domains/adapter.js';
import type { EncoderHost } from '../../domains/ranking/assets.js';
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

/** Downloads from the server only what this client's own store lacks. */
export function createAssetDownloader(source: AssetSource): AssetDownloader {
  const requireStore = (what: string) => {
    if (!source.assets) throw inputError(`This client has nowhere to keep ${what}.`);
    return source.assets;
  };
  return {
    ...source,
    download: (asset, what) => ensureAsset(requireStore(what), asset, what, source),
    async read(assetJson, what) {
      const store = requireStore(what);
      const asset = assetSchema.parse(JSON.parse(assetJson));
      await ensureAsset(store, asset, what, source);
      return store.read(asset);
    },
  };
}
