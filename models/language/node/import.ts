import { existsSync } from 'node:fs';
import { readdir, readFile, rm, stat } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import * as z from 'zod';
import type { Transfer } from '../../../shared/assets.js';
import { inputError, messageOf } from '../../../shared/errors.js';
import { AssetFolder, cachePath } from '../../../shared/node/asset-folder.js';
import { ifAbsent, readInput, statInput, writeAtomically } from '../../../shared/node/files.js';
import { digestOf } from '../../../shared/node/hash.js';
import { withLock } from '../../../shared/node/lock.js';
import { readHeader } from '../../../shared/node/tensor-files.js';
import { isRecord, pickBy } from '../../../shared/records.js';
import { parseSettings } from '../../../shared/settings.js';
import { architectureOf, asRewardModel, type Config } from '../architecture.js';
import {
  assetsOf,
  type Checkpoint,
  MANIFEST_FORMAT,
  type Manifest,
  manifestSchema,
  openCheckpoint,
} from '../checkpoint.js';
import { createDecoder, HEAD } from '../decoder.js';
import { describeScratch, isAdapterTensor } from '../model.js';
import type { LanguageOptions } from '../options.js';
import { FILES, PEFT_PREFIX } from '../saving.js';
import { Tokenizer, type TokenizerFiles } from '../tokenizer.js';
import { convertWeights } from './convert.js';
import { HUB_NAME, hubFiles, type Locate } from './hub.js';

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
  const text = new TextDecoder().decode(await readInput(path));
  try {
    const value: unknown = JSON.parse(text);
    if (isRecord(value)) return value;
  } catch {}
  throw inputError(`${path} is not a JSON object.`);
}

/** One place that holds a checkpoint's files. */
interface Source {
  readonly name: string;
  /** The folder, or the Hub's name. */
  readonly origin: string;
  readonly locate: Locate;
}

async function need({ origin, locate }: Source, file: string, advice = ''): Promise<string> {
  const path = await locate(file);
  if (!path) throw inputError(`${origin} has no ${file}.${advice}`);
  return path;
}

/** Turns checkpoints into assets, once: the manifest is cached under the Hub's name, or the folder's files and their dates. */
export const importCheckpoint = (options: LanguageOptions, from: string, onTransfer?: (event: Transfer) => void) =>
  new Importer(new AssetFolder(), onTransfer).checkpointOf(options, from);

class Importer {
  constructor(
    private readonly assets: AssetFolder,
    private readonly onTransfer?: (event: Transfer) => void,
  ) {}

  async checkpointOf(options: LanguageOptions, from: string): Promise<Checkpoint> {
    if (options.name === 'pretrained') {
      const { manifest, origin } = await this.#import(from);
      return openCheckpoint(manifest, this.assets, origin);
    }
    const { config, tokenizer } = describeScratch(options);
    const isReward = (await readHeader(from)).entries.some(({ name }) => name === HEAD);
    const source = { name: basename(from), origin: from };
    const manifest = await this.#convert(source, isReward ? asRewardModel(config) : config, tokenizer, [from]);
    return openCheckpoint(manifest, this.assets);
  }

  async #import(from: string): Promise<{ manifest: Manifest; origin: string }> {
    const local = existsSync(from) || isAbsolute(from) || !HUB_NAME.test(from);
    // Naming the weights names their folder.
    const origin = local ? resolve((await statInput(from)).isFile() ? dirname(from) : from) : from;
    const stamp = async (file: string) => stat(join(origin, file)).then(({ size, mtimeMs }) => [file, size, mtimeMs]);
    const stamps = local
      ? await Promise.all((await readdir(origin)).filter((file) => /\.(json|jinja|safetensors)$/.test(file)).map(stamp))
      : [];
    const folder = cachePath('checkpoints', digestOf(JSON.stringify([MANIFEST_FORMAT, origin, stamps])));

    return withLock(folder, async () => {
      const record = join(folder, 'manifest.json');
      const downloads = join(folder, 'downloads');
      const saved = await readFile(record, 'utf8').then(JSON.parse, ifAbsent);
      if (saved && (await this.#isWhole(saved.manifest))) return saved;
      const inFolder: Locate = async (file) => [join(origin, file)].find(existsSync);
      const source = {
        name: local ? basename(origin) : from,
        origin,
        locate: local ? inFolder : hubFiles(from, downloads, this.onTransfer),
      };
      const isAdapter = !(await source.locate(FILES.config)) && (await source.locate(FILES.adapterConfig));
      const imported = isAdapter ? await this.#adapter(source) : { manifest: await this.#model(source), origin };
      await writeAtomically(record, JSON.stringify(imported));
      await rm(downloads, { recursive: true, force: true });
      return imported;
    });
  }

  async #isWhole(manifest: unknown): Promise<boolean> {
    const { data } = manifestSchema.safeParse(manifest);
    return (
      data !== undefined && (await Promise.all(assetsOf(data).map((asset) => this.assets.has(asset)))).every(Boolean)
    );
  }

  /** The small files are checked before the weights are fetched. */
  async #model(source: Source): Promise<Manifest> {
    const { origin, locate } = source;
    const config = await readJson(
      await need(source, FILES.config, " Name a model's folder, or a model on the Hugging Face Hub."),
    );
    const { stops } = architectureOf(config, origin);
    const settings = await locate(FILES.tokenizerSettings);
    const template = await locate(FILES.chatTemplate);
    const { files } = new Tokenizer(
      {
        tokenizer: await readJson(await need(source, FILES.tokenizer)),
        settings: {
          ...(settings && (await readJson(settings))),
          ...(template && { chat_template: await readFile(template, 'utf8') }),
        },
      },
      { stops },
    );
    const single = await locate(FILES.weights);
    const index = single ? undefined : await locate(FILES.shards);
    const shards = index ? new Set(Object.values((await readJson(index)).weight_map ?? {})) : [FILES.weights];
    const paths: string[] = [];
    for (const shard of shards)
      paths.push(await need(source, basename(String(shard)), ' Covey reads safetensors only.'));
    return this.#convert(source, config, files, paths);
  }

  async #convert(
    { name, origin }: Omit<Source, 'locate'>,
    config: Config,
    tokenizer: TokenizerFiles,
    paths: string[],
  ): Promise<Manifest> {
    const { tensors } = createDecoder(architectureOf(config, origin));
    // A checkpoint of the bare network lacks the first part of each name.
    const aliases = (tensor: string) => [tensor, tensor.replace(/^\w+\./, '')];
    const weights = await convertWeights(
      this.assets,
      { source: origin, paths },
      tensors,
      aliases,
      (doneBytes, totalBytes) =>
        this.onTransfer?.({ event: 'transfer', what: `Preparing ${name}`, doneBytes, totalBytes }),
    );
    const words = await this.assets.add([new TextEncoder().encode(JSON.stringify(tokenizer))]);
    return { format: MANIFEST_FORMAT, name, config, tokenizer: words, weights };
  }

  async #adapter(source: Source): Promise<{ manifest: Manifest; origin: string }> {
    const configPath = await need(source, FILES.adapterConfig);
    const path = await need(source, FILES.adapterWeights);
    const written = await readJson(configPath);
    let config: z.output<typeof adapterSchema>;
    try {
      config = parseSettings(adapterSchema, written);
    } catch (error) {
      throw inputError(
        `Covey cannot use the adapter ${source.origin}: in its ${FILES.adapterConfig}, ${messageOf(error)}`,
      );
    }
    const { base_model_name_or_path: named, r: rank, lora_alpha, use_rslora, target_modules: targets } = config;
    // PEFT records a relative path as it was typed, which was most likely from beside the adapter.
    const origin = (isAbsolute(source.origin) && [resolve(source.origin, '..', named)].find(existsSync)) || named;
    if (resolve(origin) === source.origin || origin === source.origin)
      throw inputError(`The adapter ${origin} names itself as its base.`);
    const known = JSON.parse((await readHeader(path)).metadata.base ?? 'null');
    const base: Manifest = (await this.#isWhole(known)) ? known : (await this.#import(origin)).manifest;

    const lora = { rank, alpha: use_rslora ? lora_alpha * Math.sqrt(rank) : lora_alpha, targets };
    const reward = config.task_type === 'SEQ_CLS' || undefined;
    const { tensors } = createDecoder(architectureOf(reward ? asRewardModel(base.config) : base.config, origin), lora);
    const specs = pickBy(tensors, (_, name) => isAdapterTensor(name));
    const files = { source: source.origin, paths: [path], exact: true };
    const weights = await convertWeights(this.assets, files, specs, (name) => [PEFT_PREFIX + name]);
    return { manifest: { ...base, adapter: { lora, weights, reward } }, origin };
  }
}
