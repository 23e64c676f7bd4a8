// Brings an encoder's checkpoint, from a folder or the Hugging Face Hub, into the cache.

import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { readInputText } from '../../../datasets/node/files.js';
import { type TransferEvent, toProgressListener } from '../../../shared/assets.js';
import { inputError } from '../../../shared/errors.js';
import { AssetFolder, cachePath } from '../../../shared/node/asset-folder.js';
import { ignoreNotFound, writeAtomically } from '../../../shared/node/files.js';
import { sha256Sync } from '../../../shared/node/hash.js';
import { withLock } from '../../../shared/node/lock.js';
import type { StoredTensor } from '../../../shared/node/weights-file.js';
import { isRecord, pickBy } from '../../../shared/objects.js';
import {
  type CheckpointSource,
  findCheckpoint,
  listSourceTensors,
  readJson,
  requireFile,
} from '../../hub/node/source.js';
import { convertWeights, matchTensors } from '../../language/node/convert-weights.js';
import { readTokenizerFiles } from '../../language/node/source.js';
import { buildPretrainedNetwork, isEncoderConfig } from '../build-network.js';
import { openEncoderCheckpoint } from '../classifier.js';
import type { EncoderCheckpoint } from '../encoder.js';
import { buildTokenClassifier, createEntityRecognizer, type EntityRecognizer } from '../entity-recognizer.js';
import type { EncoderConfigs, PretrainedNetwork } from '../network.js';
import { ENCODER_MANIFEST_FORMAT, type EncoderManifest, listEncoderAssets } from '../options.js';
import { createTokenize } from '../text-inputs.js';
import { findPoolingFolder } from './pooling-folder.js';

/** A part of each cache entry's key. Raise it when the same files would give another entry. */
const CACHE_VERSION = 1;

type OnTransfer = (event: TransferEvent) => void;

/** What `read` makes of a checkpoint. It is cached by the Hub name, or by the folder's files and their dates. */
async function readCached<Entry>(
  from: string,
  cache: { file: string; isUsable?(entry: Entry): Promise<boolean>; onTransfer?: OnTransfer },
  read: (source: CheckpointSource) => Promise<Entry>,
): Promise<Entry> {
  const { origin, stamps, openSource } = await findCheckpoint(from);
  const folder = cachePath('encoders', sha256Sync(JSON.stringify([CACHE_VERSION, origin, stamps])));
  const path = join(folder, cache.file);
  return withLock(folder, async () => {
    const cached = await readFile(path, 'utf8').then(JSON.parse, ignoreNotFound);
    if (cached && (await cache.isUsable?.(cached)) !== false) return cached;
    const downloads = `${path}.downloads`;
    const json = JSON.stringify(await read(openSource(downloads, cache.onTransfer)));
    await writeAtomically(path, json);
    await rm(downloads, { recursive: true, force: true });
    return JSON.parse(json);
  });
}

async function readJsonIfPresent({ locate }: CheckpointSource, file: string) {
  const path = await locate(file);
  return path ? readJson(path) : undefined;
}

async function readSentenceTransformers(source: CheckpointSource): Promise<EncoderConfigs['sentenceTransformers']> {
  const path = await source.locate('modules.json');
  if (!path) return undefined;
  const modules: unknown = await readInputText(path)
    .then(JSON.parse)
    .catch(() => undefined);
  if (!Array.isArray(modules)) throw inputError(`The modules.json of ${source.origin} is not a JSON list.`);
  const folder = findPoolingFolder(modules);
  return {
    modules,
    pooling: folder ? await readJsonIfPresent(source, `${folder}/config.json`) : undefined,
    settings: await readJsonIfPresent(source, 'sentence_bert_config.json'),
  };
}

/** The path that a checkpoint was saved from is private, and the names of its old classes would fill most of a job. */
const OMITTED_KEYS = ['_name_or_path', 'id2label', 'label2id', 'label_names', 'label_descriptions'];

async function readConfigs(source: CheckpointSource): Promise<EncoderConfigs> {
  const advice =
    ' Name a model on the Hugging Face Hub, or a folder that transformers, timm or "covey export --merge" wrote.';
  const whole = await readJson(await requireFile(source, 'config.json', advice));
  const config = pickBy(whole, (_, key) => !OMITTED_KEYS.includes(key));
  if (!isEncoderConfig(config)) return { config };
  return {
    config,
    preprocessor: await readJsonIfPresent(source, 'preprocessor_config.json'),
    sentenceTransformers: await readSentenceTransformers(source),
  };
}

/** Reads only a checkpoint's small files. It may be of any kind of model. */
export const importConfigs = (from: string) => readCached(from, { file: 'configs.json' }, readConfigs);

/** The backbone's tensors, and those of the head that the checkpoint has, in whatever shape. */
function selectTensors(network: PretrainedNetwork, source: string, stored: readonly StoredTensor[]): StoredTensor[] {
  const { backbone, head, listStoredNames } = network;
  const headSpecs = Object.entries(head.tensors).flatMap(([name, spec]) => {
    const tensor = stored.find((each) => listStoredNames(name).includes(each.name));
    return tensor ? [[name, { ...spec, shape: tensor.shape }]] : [];
  });
  const specs = { ...pickBy(backbone.tensors, ({ role }) => role !== 'counter'), ...Object.fromEntries(headSpecs) };
  return matchTensors({ source, stored }, specs, listStoredNames);
}

/** The small files are checked before the weights are fetched. */
async function convert(
  assets: AssetFolder,
  source: CheckpointSource,
  onTransfer?: OnTransfer,
  buildNetwork = (configs: EncoderConfigs) => buildPretrainedNetwork(configs, { outputs: 1 }, source.origin),
): Promise<EncoderManifest> {
  const { name, origin } = source;
  const configs = await readConfigs(source);
  const network = buildNetwork(configs);
  let tokenizer: EncoderManifest['tokenizer'];
  if (network.preprocessing.kind === 'text') {
    const files = await readTokenizerFiles(source);
    // These are paths on the machine that saved it.
    const settings = pickBy(files.settings, (_, key) => !/^name_or_path$|_file$/.test(key));
    // This throws if the tokenizer cannot be used.
    createTokenize(files, network.preprocessing);
    tokenizer = await assets.add([new TextEncoder().encode(JSON.stringify({ ...files, settings }))]);
  }
  const { weights } = await convertWeights(assets, selectTensors(network, origin, await listSourceTensors(source)), {
    source: origin,
    keepHalves: false,
    onProgress: toProgressListener(`Preparing ${name}`, onTransfer),
  });
  return { format: ENCODER_MANIFEST_FORMAT, name, onHub: name === origin, configs, weights, tokenizer };
}

const hasAllAssets = async (assets: AssetFolder, manifest: EncoderManifest) =>
  (await Promise.all(listEncoderAssets(manifest).map((asset) => assets.has(asset)))).every(Boolean);

/** Converts a checkpoint to assets in the cache, unless they are there. */
export async function importEncoder(from: string, onTransfer?: OnTransfer): Promise<EncoderCheckpoint> {
  const assets = new AssetFolder();
  const manifest = await readCached<EncoderManifest>(
    from,
    { file: 'manifest.json', isUsable: (cached) => hasAllAssets(assets, cached), onTransfer },
    (source) => convert(assets, source, onTransfer),
  );
  return openEncoderCheckpoint(manifest, assets);
}

/** The names of a token classifier's outputs, in order. */
async function readTokenLabels(source: CheckpointSource): Promise<string[]> {
  const { architectures, id2label } = await readJson(await requireFile(source, 'config.json'));
  if (!String(architectures).endsWith('ForTokenClassification') || !isRecord(id2label))
    throw inputError(`${source.origin} cannot find entities: its config.json is not that of a token classifier.`);
  return Object.values(id2label).map(String);
}

/** As `importEncoder`, for a checkpoint that tags named entities. */
export async function importEntityRecognizer(from: string, onTransfer?: OnTransfer): Promise<EntityRecognizer> {
  const assets = new AssetFolder();
  const { manifest, labels } = await readCached<{ manifest: EncoderManifest; labels: string[] }>(
    from,
    { file: 'token-classifier.json', isUsable: (cached) => hasAllAssets(assets, cached.manifest), onTransfer },
    async (source) => {
      const labels = await readTokenLabels(source);
      const buildNetwork = (configs: EncoderConfigs) => buildTokenClassifier(configs, labels.length, source.origin);
      return { labels, manifest: await convert(assets, source, onTransfer, buildNetwork) };
    },
  );
  return createEntityRecognizer((await openEncoderCheckpoint(manifest, assets)) as Required<EncoderCheckpoint>, labels);
}

/** The checkpoint that a saved model was trained on: from the cache, or else from `folder` or the Hub if that has the same. */
export async function reopenEncoder(
  manifest: EncoderManifest,
  savedPath: string,
  folder?: string,
): Promise<EncoderCheckpoint> {
  const assets = new AssetFolder();
  const from = folder ?? (manifest.onHub ? manifest.name : undefined);
  if (from && !(await hasAllAssets(assets, manifest))) await importEncoder(from);
  if (await hasAllAssets(assets, manifest)) return openEncoderCheckpoint(manifest, assets);
  throw inputError(
    `${savedPath} needs the checkpoint ${manifest.name}, and ${from ? `${from} now has other files` : 'the cache lacks it'}. To bring it into the cache, run "covey predict" with --encoder and its folder.`,
  );
}
