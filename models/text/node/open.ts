import { createReadStream, existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { openRuntime } from '../../../kernels/node/backends.js';
import type { Transfer } from '../../../shared/assets.js';
import { inputError } from '../../../shared/errors.js';
import { AssetFolder, cachePath } from '../../../shared/node/asset-folder.js';
import { digestOf } from '../../../shared/node/hash.js';
import { withLock } from '../../../shared/node/lock.js';
import { HUB_NAME, hubFiles, type Locate } from '../../language/node/hub.js';
import { type EncoderManifest, HASHED, type OpenEncoder } from '../encoder.js';
import { HASHED_WIDTH } from '../hashed.js';

const runtime = async () => (await openRuntime()).ort;

export const openEncoder: OpenEncoder = async (manifest, assets) => {
  const { onnxEncoder } = await import('../onnx.js');
  const { diskCache } = await import('./cache.js');
  const { model, tokenizer } = manifest.files;
  return onnxEncoder(runtime, manifest, assets, diskCache(digestOf(model.digest + tokenizer.digest)));
};

function locator(from: string, downloads: string, onTransfer?: (event: Transfer) => void): Locate {
  if (existsSync(from)) return async (file) => [join(from, file)].find(existsSync);
  if (!HUB_NAME.test(from)) throw inputError(`model.encoder: there is no folder ${from}.`);
  return async (file) => [join(downloads, file)].find(existsSync) ?? hubFiles(from, downloads, onTransfer)(file);
}

/** Brings an encoder into the cache, from a folder or the Hugging Face Hub. */
export async function importEncoder(from: string, onTransfer?: (event: Transfer) => void): Promise<EncoderManifest> {
  if (from === HASHED) return { name: HASHED, width: HASHED_WIDTH };
  const assets = new AssetFolder();
  const downloads = cachePath('encoders', digestOf(from));
  const locate = locator(from, downloads, onTransfer);
  const need = async (file: string, instead?: string) => {
    const path = (await locate(file)) ?? (instead && (await locate(instead)));
    if (!path) throw inputError(`model.encoder: ${from} has no ${file}.`);
    return path;
  };
  const json = async (file: string) => (await readFile(await need(file), 'utf8')).trim();
  const files = await withLock(downloads, async () => ({
    model: await assets.add(createReadStream(await need('onnx/model.onnx', 'model.onnx'))),
    tokenizer: await assets.add([
      Buffer.from(`{"tokenizer":${await json('tokenizer.json')},"settings":${await json('tokenizer_config.json')}}`),
    ]),
  }));
  const name = existsSync(from) ? basename(resolve(from)) : from;
  const transformer = await (await import('../onnx.js')).openTransformer(await runtime(), { name, files }, assets);
  return { name, files, width: (await transformer('')).shape[1] };
}
