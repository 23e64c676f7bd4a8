import { withPrefix } from '../../shared/objects.js';
import { encodeSafetensors } from '../../shared/tensor/safetensors.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { splitHubName } from './hub-name.js';
import type { LanguageModel } from './model.js';

export const CHECKPOINT_FILES = {
  config: 'config.json',
  generationConfig: 'generation_config.json',
  weights: 'model.safetensors',
  tokenizer: 'tokenizer.json',
  tokenizerSettings: 'tokenizer_config.json',
  specialTokens: 'special_tokens_map.json',
  chatTemplate: 'chat_template.jinja',
  shards: 'model.safetensors.index.json',
  adapterConfig: 'adapter_config.json',
  adapterWeights: 'adapter_model.safetensors',
} as const;

/** What PEFT puts before the name of each tensor. */
export const PEFT_PREFIX = 'base_model.model.';

const encodeJson = (value: unknown) => new TextEncoder().encode(`${JSON.stringify(value, undefined, 2)}\n`);

/** The files of a `transformers` folder, apart from its float32 weights. */
export function encodeSettingsFiles({ config, decoder, tokenizer }: LanguageModel): Record<string, Uint8Array> {
  const { rewards, rewardPadding, stops } = decoder.architecture;
  // Covey's reward heads read the end token, which transformers would skip if it were also the padding.
  const hidesEnd = rewards && rewardPadding === undefined && config.pad_token_id === tokenizer.end;
  const generation = { bos_token_id: config.bos_token_id, eos_token_id: stops, pad_token_id: config.pad_token_id };
  return {
    [CHECKPOINT_FILES.config]: encodeJson({
      ...config,
      torch_dtype: undefined,
      dtype: 'float32',
      ...(hidesEnd && { pad_token_id: null }),
    }),
    [CHECKPOINT_FILES.tokenizer]: encodeJson(tokenizer.files.tokenizer),
    [CHECKPOINT_FILES.tokenizerSettings]: encodeJson(tokenizer.files.settings),
    ...(stops.length > 1 && { [CHECKPOINT_FILES.generationConfig]: encodeJson(generation) }),
  };
}

/**
 * The files of a PEFT folder if the model has an adapter, and otherwise of a `transformers` folder. The weights come
 * first.
 */
export function encodeLanguageModelFiles(
  model: LanguageModel,
  weights: Tensors,
  extraMetadata: Record<string, string>,
): Record<string, Uint8Array> {
  const { lora, checkpoint, decoder, options } = model;
  const metadata = { ...extraMetadata, model: JSON.stringify({ ...options, from: undefined, pretrain: undefined }) };
  if (lora && checkpoint) {
    // With the manifest, Covey finds the base model in its cache even where the name means nothing.
    const base = JSON.stringify({ ...checkpoint.manifest, adapter: undefined, date: undefined });
    const origin = checkpoint.origin ?? checkpoint.manifest.name;
    const { repo, revision } = splitHubName(origin) ?? { repo: origin };
    return {
      [CHECKPOINT_FILES.adapterWeights]: encodeSafetensors(withPrefix(PEFT_PREFIX, weights), { ...metadata, base }),
      [CHECKPOINT_FILES.adapterConfig]: encodeJson({
        peft_type: 'LORA',
        ...(decoder.architecture.rewards
          ? { task_type: 'SEQ_CLS', modules_to_save: ['score'] }
          : { task_type: 'CAUSAL_LM' }),
        base_model_name_or_path: repo,
        revision,
        r: lora.rank,
        lora_alpha: lora.alpha,
        lora_dropout: lora.dropout ?? 0,
        bias: 'none',
        target_modules: decoder.loraTargets,
        fan_in_fan_out: decoder.architecture.family === 'gpt2',
      }),
    };
  }
  return { [CHECKPOINT_FILES.weights]: encodeSafetensors(weights, metadata), ...encodeSettingsFiles(model) };
}
