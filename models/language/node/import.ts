import { existsSync } from 'node:fs';
import { readdir, readFile, rm, stat } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import * as z from 'zod';
import { readInputText } from '../../../datasets/node/files.js';
import type { TransferEvent } from '../../../shared/assets.js';
import { getErrorMessage, inputError } from '../../../shared/errors.js';
import { AssetFolder, cachePath } from '../../../shared/node/asset-folder.js';
import { ignoreNotFound, statInput, writeAtomically } from '../../../shared/node/files.js';
import { sha256Sync } from '../../../shared/node/hash.js';
import { withLock } from '../../../shared/node/lock.js';
import { readSafetensorsHeader } from '../../../shared/node/safetensors-header.js';
import { listStoredTensors } from '../../../shared/node/weights-file.js';
import { isRecord, pickBy } from '../../../shared/objects.js';
import { parseSettings } from '../../../shared/settings.js';
import type { QuantizedType } from '../../../shared/tensor/compact.js';
import { parseArchitecture, type TransformersConfig, toRewardModelConfig } from '../architecture.js';
import {
  type CheckpointManifest,
  checkpointManifestSchema,
  getWeightsAsset,
  type LanguageCheckpoint,
  listCheckpointAssets,
  MANIFEST_FORMAT,
  openCheckpoint,
} from '../checkpoint.js';
import { createDecoder, REWARD_HEAD } from '../decoder.js';
import { describeScratchModel, isAdapterTensor } from '../model.js';
import type { LanguageOptions } from '../options.js';
import { CHECKPOINT_FILES, PEFT_PREFIX } from '../saving.js';
import { Tokenizer, type TokenizerFiles } from '../tokenizer.js';
import { convertWeights, matchTensors } from './convert-weights.js';
import { createHubLocator, type FileLocator, HUB_NAME } from './hub.js';
import { QUANTIZER_VERSION, quantizeWeights } from './quantize-weights.js';

const adapterSchema = z.object({
  peft_type: z.literal('LORA'),
  base_model_name_or_path: z.string().min(1),
  r: z.int().positive(),
  lora_alpha: z.number().positive(),
  target_modules: z.array(z.string()),
  task_type: z.string().nullish(),
  use_rslora: z.boolean().default(false),
  alpha_pattern: z.strictObject({}).nullish(),
});

async function readJson(path: string): Promise<Record<string, unknown>> {
  const text = await readInputText(path);
  try {
    const value: unknown = JSON.parse(text);
    if (isRecord(value)) return value;
  } catch {}
  throw inputError(`${path} is not a JSON object.`);
}

/** A folder or a Hub repository that holds a checkpoint's files. */
interface CheckpointSource {
  readonly name: string;
  /** The folder, or the Hub's name. */
  readonly origin: string;
  readonly locate: FileLocator;
}

async function requireFile({ origin, locate }: CheckpointSource, file: string, advice = ''): Promise<string> {
  const path = await locate(file);
  if (!path) throw inputError(`${origin} has no ${file}.${advice}`);
  return path;
}

/** Converts a checkpoint to assets. The result is cached by the Hub name, or by the folder's files and their dates. */
export const importCheckpoint = (options: LanguageOptions, from: string, onTransfer?: (event: TransferEvent) => void) =>
  new CheckpointImporter(new AssetFolder(), onTransfer).load(options, from);

class CheckpointImporter {
  constructor(
    private readonly assets: AssetFolder,
    private readonly onTransfer?: (event: TransferEvent) => void,
  ) {}

  async load(options: LanguageOptions, from: string): Promise<LanguageCheckpoint> {
    if (options.name === 'pretrained') {
      if (options.quantize && options.lora === false)
        throw inputError('model.quantize: quantised weights cannot train. Leave out "lora: false", or "quantize".');
      const { manifest, origin } = await this.#import(from);
      return openCheckpoint(await this.#quantize(manifest, options.quantize), this.assets, origin);
    }
    const { config, tokenizer } = describeScratchModel(options);
    const isReward = (await readSafetensorsHeader(from)).entries.some(({ name }) => name === REWARD_HEAD);
    const source = { name: basename(from), origin: from };
    const manifest = await this.#convert(source, isReward ? toRewardModelConfig(config) : config, tokenizer, [from]);
    return openCheckpoint(manifest, this.assets);
  }

  async #import(from: string): Promise<{ manifest: CheckpointManifest; origin: string }> {
    const local = existsSync(from) || isAbsolute(from) || !HUB_NAME.test(from);
    // A path to the weights' file means its folder.
    const origin = local ? resolve((await statInput(from)).isFile() ? dirname(from) : from) : from;
    const stamp = async (file: string) => stat(join(origin, file)).then(({ size, mtimeMs }) => [file, size, mtimeMs]);
    const stamps = local
      ? await Promise.all((await readdir(origin)).filter((file) => /\.(json|jinja|safetensors)$/.test(file)).map(stamp))
      : [];
    const folder = cachePath('checkpoints', sha256Sync(JSON.stringify([MANIFEST_FORMAT, origin, stamps])));

    return withLock(folder, async () => {
      const manifestPath = join(folder, 'manifest.json');
      const downloads = join(folder, 'downloads');
      const saved = await readFile(manifestPath, 'utf8').then(JSON.parse, ignoreNotFound);
      if (saved && (await this.#hasAllAssets(saved.manifest))) return saved;
      const inFolder: FileLocator = async (file) => [join(origin, file)].find(existsSync);
      const source = {
        name: local ? basename(origin) : from,
        origin,
        locate: local ? inFolder : createHubLocator(from, downloads, this.onTransfer),
      };
      const isAdapter =
        !(await source.locate(CHECKPOINT_FILES.config)) && (await source.locate(CHECKPOINT_FILES.adapterConfig));
      const imported = isAdapter
        ? await this.#importAdapter(source)
        : { manifest: await this.#importModel(source), origin };
      await writeAtomically(manifestPath, JSON.stringify(imported));
      await rm(downloads, { recursive: true, force: true });
      return imported;
    });
  }

  async #quantize(manifest: CheckpointManifest, type: QuantizedType | undefined): Promise<CheckpointManifest> {
    if (!type) return manifest;
    const { name, config, weights } = manifest;
    const folder = cachePath('checkpoints', `${weights.digest}-${type}-${QUANTIZER_VERSION}`);
    return withLock(folder, async () => {
      const path = join(folder, 'asset.json');
      let asset = await readFile(path, 'utf8').then(JSON.parse, ignoreNotFound);
      if (!asset || !(await this.assets.has(asset))) {
        asset = await quantizeWeights(this.assets, getWeightsAsset(manifest), {
          architecture: parseArchitecture(config, name),
          type,
        });
        await writeAtomically(path, JSON.stringify(asset));
      }
      return { ...manifest, quantized: { type, weights: asset } };
    });
  }

  async #hasAllAssets(manifest: unknown): Promise<boolean> {
    const { data } = checkpointManifestSchema.safeParse(manifest);
    return (
      data !== undefined &&
      (await Promise.all(listCheckpointAssets(data).map((asset) => this.assets.has(asset)))).every(Boolean)
    );
  }

  /** The small files are checked before the weights are fetched. */
  async #importModel(source: CheckpointSource): Promise<CheckpointManifest> {
    const { origin, locate } = source;
    const config = await readJson(
      await requireFile(source, CHECKPOINT_FILES.config, " Name a model's folder, or a model on the Hugging Face Hub."),
    );
    const { stops } = parseArchitecture(config, origin);
    const settings = await locate(CHECKPOINT_FILES.tokenizerSettings);
    const template = await locate(CHECKPOINT_FILES.chatTemplate);
    const { files } = new Tokenizer(
      {
        tokenizer: await readJson(await requireFile(source, CHECKPOINT_FILES.tokenizer)),
        settings: {
          ...(settings && (await readJson(settings))),
          ...(template && { chat_template: await readInputText(template) }),
        },
      },
      { stops },
    );
    const single = await locate(CHECKPOINT_FILES.weights);
    const index = single ? undefined : await locate(CHECKPOINT_FILES.shards);
    const shards = index
      ? new Set(Object.values((await readJson(index)).weight_map ?? {}))
      : [CHECKPOINT_FILES.weights];
    const paths: string[] = [];
    for (const shard of shards)
      paths.push(await requireFile(source, basename(String(shard)), ' Covey reads safetensors only.'));
    return this.#convert(source, config, files, paths);
  }

  async #convert(
    { name, origin }: Omit<CheckpointSource, 'locate'>,
    config: TransformersConfig,
    tokenizer: TokenizerFiles,
    paths: string[],
  ): Promise<CheckpointManifest> {
    const { tensors } = createDecoder(parseArchitecture(config, origin));
    // A checkpoint without the language-model head lacks the first part of each name, such as `transformer.`.
    const aliases = (tensor: string) => [tensor, tensor.replace(/^\w+\./, '')];
    const stored = (await Promise.all(paths.map(listStoredTensors))).flat();
    const weights = await convertWeights(this.assets, matchTensors({ source: origin, stored }, tensors, aliases), {
      source: origin,
      keepHalves: false,
      onProgress: (doneBytes, totalBytes) =>
        this.onTransfer?.({ event: 'transfer', what: `Preparing ${name}`, doneBytes, totalBytes }),
    });
    const tokenizerAsset = await this.assets.add([new TextEncoder().encode(JSON.stringify(tokenizer))]);
    return { format: MANIFEST_FORMAT, name, config, tokenizer: tokenizerAsset, ...weights };
  }

  async #importAdapter(source: CheckpointSource): Promise<{ manifest: CheckpointManifest; origin: string }> {
    const configPath = await requireFile(source, CHECKPOINT_FILES.adapterConfig);
    const path = await requireFile(source, CHECKPOINT_FILES.adapterWeights);
    const rawConfig = await readJson(configPath);
    let config: z.output<typeof adapterSchema>;
    try {
      config = parseSettings(adapterSchema, rawConfig);
    } catch (error) {
      throw inputError(
        `Covey cannot use the adapter ${source.origin}: in its ${CHECKPOINT_FILES.adapterConfig}, ${getErrorMessage(error)}`,
      );
    }
    const { base_model_name_or_path: baseName, r: rank, lora_alpha, use_rslora, target_modules: targets } = config;
    // PEFT records a relative path as it was typed, which was most likely from beside the adapter.
    const origin = (isAbsolute(source.origin) && [resolve(source.origin, '..', baseName)].find(existsSync)) || baseName;
    if (resolve(origin) === source.origin || origin === source.origin)
      throw inputError(`The adapter ${origin} names itself as its base.`);
    const savedBase = JSON.parse((await readSafetensorsHeader(path)).metadata.base ?? 'null');
    if (savedBase) savedBase.quantized = undefined;
    const base: CheckpointManifest = (await this.#hasAllAssets(savedBase))
      ? savedBase
      : (await this.#import(origin)).manifest;

    const lora = { rank, alpha: use_rslora ? lora_alpha * Math.sqrt(rank) : lora_alpha, targets };
    const reward = config.task_type === 'SEQ_CLS' || undefined;
    const { tensors } = createDecoder(
      parseArchitecture(reward ? toRewardModelConfig(base.config) : base.config, origin),
      lora,
    );
    const specs = pickBy(tensors, (_, name) => isAdapterTensor(name));
    const files = { source: source.origin, stored: await listStoredTensors(path), exact: true };
    const matched = matchTensors(files, specs, (name) => [PEFT_PREFIX + name]);
    const { weights } = await convertWeights(this.assets, matched, { source: source.origin, keepHalves: false });
    return { manifest: { ...base, adapter: { lora, weights, reward } }, origin };
  }
}
