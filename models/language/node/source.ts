// A folder or a Hub repository that holds a checkpoint's files, and the reading of its small ones.
import { basename } from 'node:path';
import { readInputText } from '../../../datasets/node/files.js';
import { inputError } from '../../../shared/errors.js';
import { listStoredTensors, type StoredTensor } from '../../../shared/node/weights-file.js';
import { isRecord, pickBy } from '../../../shared/objects.js';
import { parseSettings } from '../../../shared/settings.js';
import { stopsSchema } from '../architecture.js';
import { listSpecialTokens } from '../chat-template.js';
import { CHECKPOINT_FILES } from '../saving.js';
import type { TokenizerFiles } from '../tokenizer.js';
import type { FileLocator } from './hub.js';

export interface CheckpointSource {
  readonly name: string;
  /** The folder, or the Hub's name. */
  readonly origin: string;
  readonly locate: FileLocator;
}

export async function requireFile({ origin, locate }: CheckpointSource, file: string, advice = ''): Promise<string> {
  const path = await locate(file);
  if (!path) throw inputError(`${origin} has no ${file}.${advice}`);
  return path;
}

export async function readJson(path: string): Promise<Record<string, unknown>> {
  const text = await readInputText(path);
  try {
    const value: unknown = JSON.parse(text);
    if (isRecord(value)) return value;
  } catch {}
  throw inputError(`${path} is not a JSON object.`);
}

/** An absent file has no keys. */
async function readOptionalJson({ locate }: CheckpointSource, file: string): Promise<Record<string, unknown>> {
  const path = await locate(file);
  return path ? readJson(path) : {};
}

export async function readTokenizerFiles(source: CheckpointSource): Promise<TokenizerFiles> {
  const template = await source.locate(CHECKPOINT_FILES.chatTemplate);
  return {
    tokenizer: await readJson(await requireFile(source, CHECKPOINT_FILES.tokenizer)),
    settings: {
      ...(await readOptionalJson(source, CHECKPOINT_FILES.tokenizerSettings)),
      ...(template && { chat_template: await readInputText(template) }),
    },
  };
}

/** What special_tokens_map.json adds to a tokenizer's settings. transformers reads it only beside the older kind of those. */
export async function readExtraSpecialTokens(source: CheckpointSource, { settings }: TokenizerFiles) {
  if (settings.added_tokens_decoder) return undefined;
  const known = listSpecialTokens(settings);
  const mapped = listSpecialTokens(await readOptionalJson(source, CHECKPOINT_FILES.specialTokens));
  const extra = pickBy(mapped, (text, name) => text !== known[name]);
  return Object.keys(extra).length > 0 ? extra : undefined;
}

/** The end tokens that generation_config.json names. */
export async function readGenerationStops(source: CheckpointSource): Promise<number[]> {
  const { eos_token_id: ids } = await readOptionalJson(source, CHECKPOINT_FILES.generationConfig);
  return parseSettings(stopsSchema, ids, [
    `In the ${CHECKPOINT_FILES.generationConfig} of ${source.origin}, eos_token_id`,
  ]);
}

/** The tensors of a model's one file of weights, or of all its shards. */
export async function listSourceTensors(source: CheckpointSource): Promise<StoredTensor[]> {
  const isWhole = await source.locate(CHECKPOINT_FILES.weights);
  const { weight_map: shardsByTensor } = isWhole ? {} : await readOptionalJson(source, CHECKPOINT_FILES.shards);
  const tensors: StoredTensor[] = [];
  for (const shard of new Set(shardsByTensor ? Object.values(shardsByTensor) : [CHECKPOINT_FILES.weights])) {
    const path = await requireFile(source, basename(String(shard)), ' Covey reads safetensors only.');
    tensors.push(...(await listStoredTensors(path)));
  }
  return tensors;
}
