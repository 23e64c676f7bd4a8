// Reading a config.json of transformers. A key that Covey does not read may still change what the model computes, so an
// unknown one is refused.
import * as z from 'zod';
import { inputError } from '../../shared/errors.js';
import { SettingError } from '../../shared/settings.js';

export const size = z.int().positive();

/** A key that changes the model's function, and of which Covey implements only these values. */
export const only = <T extends string | number | boolean | null>(...values: T[]) => z.literal(values).optional();

export function divideAmongHeads(width: number, heads: number): number {
  if (width % heads) throw new SettingError([], `a width of ${width} cannot be shared among ${heads} heads.`);
  return width / heads;
}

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

/** Throws if a config sets a key that is neither harmless nor among `familyKeys`. */
export function checkKnownKeys(
  config: Readonly<Record<string, unknown>>,
  familyKeys: readonly string[],
  source: string,
): void {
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
}
