import { withPrefix } from '../../shared/objects.js';
import { encodeSafetensors } from '../../shared/tensor/safetensors.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { resolveLoraTargets } from './decoder.js';
import type { LanguageModel } from './model.js';

export const CHECKPOINT_FILES = {
  config: 'config.json',
  weights: 'model.safetensors',
  tokenizer: 'tokenizer.json',
  tokenizerSettings: 'tokenizer_config.json',
  chatTemplate: 'chat_template.jinja',
  shards: 'model.safetensors.index.json',
  adapterConfig: 'adapter_config.json',
  adapterWeights: 'adapter_model.safetensors',
} as const;

/** What PEFT puts before the name of each tensor. */
export const PEFT_PREFIX = 'base_model.model.';

const encodeJson = (value: unknown) => new TextEncoder().encode(`${JSON.stringify(value, undefined, 2)}\n`);

/**
 * The files of a PEFT folder if the model has an adapter, and otherwise of a `transformers` folder. The weights come
 * first.
 */
export function encodeLanguageModelFiles(
  model: LanguageModel,
  weights: Tensors,
  extraMetadata: Record<string, string>,
): Record<string, Uint8Array> {
  const { lora, checkpoint, config, decoder, options } = model;
  const metadata = { ...extraMetadata, model: JSON.stringify({ ...options, from: undefined, pretrain: undefined }) };
  if (lora && checkpoint) {
    // With the manifest, Covey finds the base model in its cache even where the name means nothing.
    const base = JSON.stringify({ ...checkpoint.manifest, adapter: undefined });
    return {
      [CHECKPOINT_FILES.adapterWeights]: encodeSafetensors(withPrefix(PEFT_PREFIX, weights), { ...metadata, base }),
      [CHECKPOINT_FILES.adapterConfig]: encodeJson({
        peft_type: 'LORA',
        ...(decoder.architecture.rewards
          ? { task_type: 'SEQ_CLS', modules_to_save: ['score'] }
          : { task_type: 'CAUSAL_LM' }),
        base_model_name_or_path: checkpoint.origin ?? checkpoint.manifest.name,
        r: lora.rank,
        lora_alpha: lora.alpha,
        lora_dropout: 0,
        bias: 'none',
        target_modules: resolveLoraTargets(decoder.architecture, lora),
        fan_in_fan_out: decoder.architecture.family === 'gpt2',
      }),
    };
  }
  const { tokenizer, settings } = model.tokenizer.files;
  return {
    [CHECKPOINT_FILES.weights]: encodeSafetensors(weights, metadata),
    [CHECKPOINT_FILES.config]: encodeJson({ ...config, torch_dtype: undefined, dtype: 'float32' }),
    [CHECKPOINT_FILES.tokenizer]: encodeJson(tokenizer),
    [CHECKPOINT_FILES.tokenizerSettings]: encodeJson(settings),
  };
}
