import { readFile, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { type TransferEvent, toProgressListener } from '../../../shared/assets.js';
import { inputError } from '../../../shared/errors.js';
import { AssetFolder, cachePath } from '../../../shared/node/asset-folder.js';
import { ignoreNotFound, writeAtomically } from '../../../shared/node/files.js';
import { sha256Sync } from '../../../shared/node/hash.js';
import { withLock } from '../../../shared/node/lock.js';
import { listStoredTensors } from '../../../shared/node/weights-file.js';
import type { QuantizedType } from '../../../shared/tensor/compact.js';
import { findCheckpoint } from '../../hub/node/source.js';
import { parseArchitecture, toRewardModelConfig } from '../architecture.js';
import {
  type CheckpointManifest,
  checkpointManifestSchema,
  getWeightsAsset,
  type LanguageCheckpoint,
  listCheckpointAssets,
  openCheckpoint,
} from '../checkpoint.js';
import { REWARD_HEAD } from '../decoder.js';
import { describeScratchModel } from '../model.js';
import type { LanguageOptions, ScratchOptions } from '../options.js';
import { CHECKPOINT_FILES } from '../saving.js';
import { importAdapter } from './import-adapter.js';
import { convertModel, type ImportContext, importModel } from './import-model.js';
import { QUANTIZER_VERSION, quantizeWeights } from './quantize-weights.js';

/** A part of each cache entry's key. Raise it when the same files would give another manifest. */
const CACHE_VERSION = 2;
/** That of release 0.1.0, whose weights are all float32. */
const RELEASED_CACHE_VERSION = 1;
const ENTRY_FILE = 'manifest.json';

/** What a cache entry holds. For an adapter, `origin` is its base model's. */
interface Imported {
  readonly manifest: CheckpointManifest;
  readonly origin: string;
}

const getEntryFolder = (...key: unknown[]) => cachePath('checkpoints', sha256Sync(JSON.stringify(key)));

const readEntry = (folder: string) => readFile(join(folder, ENTRY_FILE), 'utf8').then(JSON.parse, ignoreNotFound);

async function hasAllAssets(assets: AssetFolder, manifest: unknown): Promise<boolean> {
  const { data } = checkpointManifestSchema.safeParse(manifest);
  if (!data) return false;
  return (await Promise.all(listCheckpointAssets(data).map((asset) => assets.has(asset)))).every(Boolean);
}

/** The base model that an adapter was trained on if the cache has it, and otherwise what `origin` has now. */
async function openBase(context: ImportContext, origin: string, saved?: CheckpointManifest) {
  for (const manifest of saved ? [saved, { ...saved, quantized: undefined }] : [])
    if (await hasAllAssets(context.assets, manifest)) return manifest;
  return (await importCached(context, origin)).manifest;
}

/** The result is cached by the Hub name, or by the folder's files and their dates. */
async function importCached(context: ImportContext, from: string): Promise<Imported> {
  const { assets, onTransfer } = context;
  const { local, origin, stamps, openSource } = await findCheckpoint(from);
  const folder = getEntryFolder(CACHE_VERSION, origin, stamps);

  return withLock(folder, async () => {
    const released = await readEntry(getEntryFolder(RELEASED_CACHE_VERSION, origin, stamps));
    // A folder can be converted again, but a name on the Hub may now stand for other weights than a stored run has.
    for (const entry of [await readEntry(folder), local ? undefined : released])
      if (await hasAllAssets(assets, entry?.manifest)) return entry;

    const downloads = join(folder, 'downloads');
    const source = openSource(downloads, onTransfer);
    const { locate } = source;
    const isAdapter = !(await locate(CHECKPOINT_FILES.config)) && (await locate(CHECKPOINT_FILES.adapterConfig));
    // What the release took may have runs, which must still resume.
    const imported = isAdapter
      ? await importAdapter(assets, source, (base, saved) => openBase(context, base, saved))
      : { manifest: await importModel(context, source, { allowUnknownSettings: released !== undefined }), origin };
    await writeAtomically(join(folder, ENTRY_FILE), JSON.stringify(imported));
    await rm(downloads, { recursive: true, force: true });
    return imported;
  });
}

function quantizeCached({ assets, onTransfer }: ImportContext, manifest: CheckpointManifest, type: QuantizedType) {
  const { name, config, weights } = manifest;
  const folder = getEntryFolder(type, QUANTIZER_VERSION, weights, config);
  return withLock(folder, async (): Promise<CheckpointManifest['quantized']> => {
    const saved = await readEntry(folder);
    if (saved && (await assets.has(saved.weights))) return saved;
    const architecture = parseArchitecture(config, name);
    const onProgress = toProgressListener(`Quantising ${name}`, onTransfer);
    const quantized = {
      type,
      weights: await quantizeWeights(assets, getWeightsAsset(manifest), { architecture, type, onProgress }),
    };
    await writeAtomically(join(folder, ENTRY_FILE), JSON.stringify(quantized));
    return quantized;
  });
}

async function importPretrained(context: ImportContext, from: string, type?: QuantizedType): Promise<Imported> {
  const { manifest, origin } = await importCached(context, from);
  if (manifest.quantized?.type === type) return { manifest, origin };
  // An adapter may come with a base of another size, and a site may have only that.
  const base = await openBase(context, origin, { ...manifest, quantized: undefined });
  const quantized = type && (await quantizeCached(context, base, type));
  return { manifest: { ...base, config: manifest.config, adapter: manifest.adapter, quantized }, origin };
}

async function importStartingWeights(context: ImportContext, options: ScratchOptions, path: string) {
  const { config, tokenizer } = describeScratchModel(options);
  const stored = await listStoredTensors(path);
  const isReward = stored.some(({ name }) => name === REWARD_HEAD);
  const model = { config: isReward ? toRewardModelConfig(config) : config, tokenizer, stored };
  return convertModel(context, { name: basename(path), origin: path }, model);
}

/** Converts a checkpoint to assets in the cache, unless they are there. */
export async function importCheckpoint(
  options: LanguageOptions,
  from: string,
  onTransfer?: (event: TransferEvent) => void,
): Promise<LanguageCheckpoint> {
  const context = { assets: new AssetFolder(), onTransfer };
  if (options.name !== 'pretrained')
    return openCheckpoint(await importStartingWeights(context, options, from), context.assets);
  if (options.quantize && options.lora === false)
    throw inputError('model.quantize: quantised weights cannot train. Leave out "lora: false", or "quantize".');
  const { manifest, origin } = await importPretrained(context, from, options.quantize);
  return openCheckpoint(manifest, context.assets, origin);
}
