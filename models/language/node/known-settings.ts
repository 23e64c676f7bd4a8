// A key of config.json that Covey does not read may still change what the model computes, so an unknown one is refused.
import { inputError } from '../../../shared/errors.js';
import type { TransformersConfig } from '../architecture.js';
import { FAMILIES } from '../families.js';

/** Keys that every family may have, and that are read elsewhere or leave a forward pass as it is. */
const HARMLESS_KEYS = [
  // Where the file came from, and how to load it
  /^(_.*|model_type|architectures|auto_map|name_or_path|(torch_)?dtype|.*_version|unsloth_.*|transformers\.js_config)$/,
  /^(attn_implementation|use_flash_attn|use_cache|cache_implementation|use_bfloat16|torchscript|tf_legacy_loss)$/,
  /^(tokenizer_class|is_llama_config|n_ctx|n_special|is_decoder|return_dict|output_.*|chunk_size_feed_forward)$/,
  // Tokens and labels
  /^(.*_token_ids?|id2label|label2id|num_labels|problem_type|finetuning_task|task_specific_params|summary_.*)$/,
  // Training and its arithmetic. A checkpoint's own dropout stays off, as in transformers' eval mode.
  /^(initializer_range|attention_dropout|.*_pdrop|gradient_checkpointing|pretraining_tp|reorder_and_upcast_attn)$/,
  // Defaults for generation, which older versions kept here
  /^((min|max)_length|max_sequence_length|do_sample|temperature|top_[kp]|typical_p|.*_penalty|early_stopping)$/,
  /^(num_(beams|beam_groups|return_sequences)|.*no_repeat_ngram_size|.*suppress_tokens|bad_words_ids)$/,
  /^(remove_invalid_values|return_dict_in_generate|predict_special_tokens)$/,
];

/** Keys that are harmless with these values, as JSON. */
const HARMLESS_VALUES = new Map([
  ['add_cross_attention', 'false'],
  ['is_encoder_decoder', 'false'],
  ['tie_encoder_decoder', 'false'],
  ['rope_interleaved', 'false'],
  ['is_causal', 'true'],
  ['pruned_heads', '{}'],
]);

/** The classes of transformers that are the decoder alone, or with a head that Covey has. */
const KNOWN_CLASS = /(ForCausalLM|LMHeadModel|ForSequenceClassification)$|^(?!.*For[A-Z]).*Model$/;

/** Throws unless Covey knows all that a config says. The config must be one that `parseArchitecture` accepts. */
export function checkKnownSettings(config: TransformersConfig, source: string): void {
  const familyKeys = FAMILIES.get(config.model_type as string)?.keys ?? [];
  const unknownKeys = Object.keys(config).filter(
    (key) =>
      config[key] !== null &&
      !familyKeys.includes(key) &&
      !HARMLESS_KEYS.some((pattern) => pattern.test(key)) &&
      HARMLESS_VALUES.get(key) !== JSON.stringify(config[key]),
  );
  if (unknownKeys.length > 0)
    throw inputError(
      `Covey cannot run ${source}: its config.json sets ${unknownKeys.map((key) => `"${key}"`).join(', ')}, which Covey does not know. If that leaves the model's outputs as they are, remove it in a copy of the folder.`,
    );
  const unknownClass = [config.architectures ?? []].flat().find((name) => !KNOWN_CLASS.test(String(name)));
  if (unknownClass)
    throw inputError(`Covey cannot run ${source}: it is a ${unknownClass}, whose head Covey does not have.`);
}
