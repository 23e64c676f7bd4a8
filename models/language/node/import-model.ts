// Converts a whole model, as transformers saves it, to assets.
import { type TransferEvent, toProgressListener } from '../../../shared/assets.js';
import type { AssetFolder } from '../../../shared/node/asset-folder.js';
import { haveEqualValues, type StoredTensor } from '../../../shared/node/weights-file.js';
import { type CheckpointSource, listSourceTensors, readJson, requireFile } from '../../hub/node/source.js';
import { parseArchitecture, type TransformersConfig } from '../architecture.js';
import { parseChatTemplate } from '../chat-template.js';
import { type CheckpointManifest, MANIFEST_FORMAT } from '../checkpoint.js';
import { createDecoder, OUTPUT_LAYER } from '../decoder.js';
import { CHECKPOINT_FILES } from '../saving.js';
import { Tokenizer, type TokenizerFiles } from '../tokenizer.js';
import { convertWeights, matchTensors } from './convert-weights.js';
import { checkKnownSettings } from './known-settings.js';
import { readExtraSpecialTokens, readGenerationStops, readTokenizerFiles } from './source.js';

export interface ImportContext {
  readonly assets: AssetFolder;
  onTransfer?(event: TransferEvent): void;
}

/** A checkpoint without the language-model head lacks the first part of each name, such as `transformer.`. */
const listAliases = (tensor: string) => [tensor, tensor.replace(/^\w+\./, '')];

/** As in transformers, a config that ties the output layer is overruled by a file in which that layer differs. */
async function resolveTying(config: TransformersConfig, origin: string, stored: readonly StoredTensor[]) {
  const { architecture, tables } = createDecoder(parseArchitecture(config, origin));
  const output = stored.find(({ name }) => name === OUTPUT_LAYER);
  if (!architecture.tied || architecture.rewards || !output) return { config, stored };
  const embedding = stored.find(({ name }) => listAliases(tables.embedding).includes(name));
  if (!embedding) return { config, stored: [...stored, { ...output, name: tables.embedding }] };
  const isTied = await haveEqualValues(embedding, output);
  return { config: isTied ? config : { ...config, tie_word_embeddings: false }, stored };
}

export async function convertModel(
  { assets, onTransfer }: ImportContext,
  { name, origin }: Omit<CheckpointSource, 'locate'>,
  model: { config: TransformersConfig; tokenizer: TokenizerFiles; stored: readonly StoredTensor[] },
): Promise<CheckpointManifest> {
  const { config, stored } = await resolveTying(model.config, origin, model.stored);
  const { tensors } = createDecoder(parseArchitecture(config, origin));
  const weights = await convertWeights(assets, matchTensors({ source: origin, stored }, tensors, listAliases), {
    source: origin,
    keepHalves: true,
    onProgress: toProgressListener(`Preparing ${name}`, onTransfer),
  });
  const tokenizer = await assets.add([new TextEncoder().encode(JSON.stringify(model.tokenizer))]);
  return { format: MANIFEST_FORMAT, name, config, tokenizer, ...weights };
}

/** The small files are checked before the weights are fetched. */
export async function importModel(
  context: ImportContext,
  source: CheckpointSource,
  { allowUnknownSettings }: { allowUnknownSettings: boolean },
): Promise<CheckpointManifest> {
  const advice = " Name a model's folder, or a model on the Hugging Face Hub.";
  const config = await readJson(await requireFile(source, CHECKPOINT_FILES.config, advice));
  const architecture = parseArchitecture(config, source.origin);
  if (!allowUnknownSettings) checkKnownSettings(config, source.origin);
  const stops = await readGenerationStops(source);
  const tokenizer = await readTokenizerFiles(source);
  const specialTokens = await readExtraSpecialTokens(source, tokenizer);
  const settings = { ...tokenizer.settings, ...specialTokens };
  // This throws if the tokenizer cannot be used.
  new Tokenizer(
    { ...tokenizer, settings },
    { stops: [...architecture.stops, ...stops], formatChat: parseChatTemplate(settings) },
  );
  const manifest = await convertModel(context, source, { config, tokenizer, stored: await listSourceTensors(source) });
  return { ...manifest, stops, specialTokens };
}
