import { createReadStream, existsSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { readInputText } from '../../../datasets/node/files.js';
import { openOnnxRuntime } from '../../../kernels/node/backends.js';
import type { TransferEvent } from '../../../shared/assets.js';
import { inputError } from '../../../shared/errors.js';
import { AssetFolder, cachePath } from '../../../shared/node/asset-folder.js';
import { sha256Sync } from '../../../shared/node/hash.js';
import { withLock } from '../../../shared/node/lock.js';
import { createFolderLocator, createHubLocator, type FileLocator, HUB_NAME } from '../../hub/node/hub.js';
import { type EncoderManifest, HASHED_ENCODER, type OpenEncoder } from '../encoder.js';
import { HASHED_WIDTH } from '../hashed-encoder.js';

const runtime = async () => (await openOnnxRuntime()).ort;

export const openEncoder: OpenEncoder = async (manifest, assets) => {
  const { createOnnxEncoder } = await import('../onnx-encoder.js');
  const { openVectorCache } = await import('./vector-cache.js');
  const { model, tokenizer } = manifest.files;
  return createOnnxEncoder(runtime, manifest, assets, openVectorCache(sha256Sync(model.digest + tokenizer.digest)));
};

function createLocator(from: string, downloads: string, onTransfer?: (event: TransferEvent) => void): FileLocator {
  if (existsSync(from)) return createFolderLocator(from);
  if (!HUB_NAME.test(from)) throw inputError(`model.encoder: there is no folder ${from}.`);
  return async (file) =>
    [join(downloads, file)].find(existsSync) ?? createHubLocator(from, downloads, onTransfer)(file);
}

/** Brings an encoder into the cache, from a folder or the Hugging Face Hub. */
export async function importEncoder(
  from: string,
  onTransfer?: (event: TransferEvent) => void,
): Promise<EncoderManifest> {
  if (from === HASHED_ENCODER) return { name: HASHED_ENCODER, width: HASHED_WIDTH };
  const assets = new AssetFolder();
  const downloads = cachePath('encoders', sha256Sync(from));
  const locate = createLocator(from, downloads, onTransfer);
  const requireFile = async (file: string, fallbackFile?: string) => {
    const path = (await locate(file)) ?? (fallbackFile && (await locate(fallbackFile)));
    if (!path) throw inputError(`model.encoder: ${from} has no ${file}.`);
    return path;
  };
  const readJsonText = async (file: string) => (await readInputText(await requireFile(file))).trim();
  const files = await withLock(downloads, async () => ({
    model: await assets.add(createReadStream(await requireFile('onnx/model.onnx', 'model.onnx'))),
    tokenizer: await assets.add([
      Buffer.from(
        `{"tokenizer":${await readJsonText('tokenizer.json')},"settings":${await readJsonText('tokenizer_config.json')}}`,
      ),
    ]),
  }));
  const name = existsSync(from) ? basename(resolve(from)) : from;
  const transformer = await (await import('../onnx-encoder.js')).openTransformer(
    await runtime(),
    { name, files },
    assets,
  );
  return { name, files, width: (await transformer('')).shape[1] };
}
