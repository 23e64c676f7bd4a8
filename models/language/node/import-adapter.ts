// Converts a LoRA adapter, as PEFT saves it, to an asset on top of its base model's.
import { existsSync } from 'node:fs';
import { isAbsolute, resolve } from 'node:path';
import { inputError } from '../../../shared/errors.js';
import type { AssetFolder } from '../../../shared/node/asset-folder.js';
import { readSafetensorsHeader } from '../../../shared/node/safetensors-header.js';
import { listStoredTensors } from '../../../shared/node/weights-file.js';
import { pickBy } from '../../../shared/objects.js';
import { type CheckpointSource, readJson, requireFile } from '../../hub/node/source.js';
import { parseArchitecture, type TransformersConfig, toRewardModelConfig } from '../architecture.js';
import type { CheckpointManifest } from '../checkpoint.js';
import { createDecoder } from '../decoder.js';
import { isAdapterTensor } from '../model.js';
import { CHECKPOINT_FILES, PEFT_PREFIX } from '../saving.js';
import { convertWeights, matchTensors } from './convert-weights.js';
import { type PeftConfig, parsePeftConfig, toLoraOptions } from './peft-config.js';

/** The folder or the Hub name of an adapter's base model. */
function findBaseOrigin({ origin }: CheckpointSource, { base_model_name_or_path: name, revision }: PeftConfig): string {
  // PEFT records a relative path as it was typed, which was most likely from beside the adapter.
  const base = (isAbsolute(origin) && [resolve(origin, '..', name)].find(existsSync)) || name;
  if (resolve(base) === origin || base === origin) throw inputError(`The adapter ${base} names itself as its base.`);
  return revision && !existsSync(base) ? `${base}@${revision}` : base;
}

/** transformers trains a reward head at the last token that is not padding, which matters if padding is an end token. */
function markHeadAsFromTransformers(config: TransformersConfig, origin: string): TransformersConfig {
  const padsWithEnd = parseArchitecture(config, origin).stops.includes(config.pad_token_id as number);
  return padsWithEnd ? toRewardModelConfig(config, 'LABEL_0') : config;
}

/** `openBase` gets the base model's folder or name, and the manifest of it that Covey saved with the adapter, if any. */
export async function importAdapter(
  assets: AssetFolder,
  source: CheckpointSource,
  openBase: (origin: string, saved?: CheckpointManifest) => Promise<CheckpointManifest>,
): Promise<{ manifest: CheckpointManifest; origin: string }> {
  const peft = parsePeftConfig(
    await readJson(await requireFile(source, CHECKPOINT_FILES.adapterConfig)),
    source.origin,
  );
  const path = await requireFile(source, CHECKPOINT_FILES.adapterWeights);
  const { metadata } = await readSafetensorsHeader(path);
  const origin = findBaseOrigin(source, peft);
  const base = await openBase(origin, metadata.base ? JSON.parse(metadata.base) : undefined);
  if (base.adapter)
    throw inputError(`The base of the adapter ${source.origin} is itself an adapter. Merge ${origin} first.`);

  const reward = peft.task_type === 'SEQ_CLS' || undefined;
  const config = reward && !metadata.covey ? markHeadAsFromTransformers(base.config, origin) : base.config;
  const architecture = parseArchitecture(reward ? toRewardModelConfig(config) : config, origin);
  const lora = toLoraOptions(peft, createDecoder(architecture).projections, source.origin);
  const specs = pickBy(createDecoder(architecture, lora).tensors, (_, name) => isAdapterTensor(name));
  const file = { source: source.origin, stored: await listStoredTensors(path), exact: true };
  const tensors = matchTensors(file, specs, (name) => [PEFT_PREFIX + name]);
  const { weights } = await convertWeights(assets, tensors, { source: source.origin, keepHalves: false });
  const adapter = { lora, weights, reward, dropout: peft.lora_dropout || undefined };
  return { manifest: { ...base, config, adapter }, origin };
}
