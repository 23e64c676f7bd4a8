import * as z from 'zod';
import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import { parseSettings, SettingError } from '../../shared/settings.js';
import { type DecoderSettings, FAMILIES } from './families.js';
import type { ScratchOptions } from './options.js';

/** The content of a `config.json`, as `transformers` writes it. */
export type TransformersConfig = Readonly<Record<string, unknown>>;

export interface Architecture extends DecoderSettings {
  /** Tokens that end an answer. */
  readonly stops: readonly number[];
  /** Whether this is a reward model, whose output layer has one row and which cannot generate text. */
  readonly rewards: boolean;
  /** A reward head that `transformers` trained reads the last token that is not this one. Covey's read the end token. */
  readonly rewardPadding?: number;
  /** @deprecated Use `rope.frequencies`. */
  readonly frequencies?: readonly number[];
}

/** An `eos_token_id`. */
export const stopsSchema = z
  .union([z.int(), z.array(z.int())])
  .nullish()
  .transform((ids) => [ids ?? []].flat());

const sharedSchema = z.object({
  eos_token_id: stopsSchema,
  pad_token_id: z.int().nullish(),
  id2label: z.record(z.string(), z.unknown()).nullish(),
  add_cross_attention: z.literal(false).optional(),
});

const CLASSIFIER_SUFFIX = 'ForSequenceClassification';
/** The label of a reward head that Covey made. */
const REWARD_LABEL = 'reward';

const isClassifier = ({ architectures }: TransformersConfig) => String(architectures).endsWith(CLASSIFIER_SUFFIX);

/** The config of the same network with a reward head, as `transformers` names it. */
export function toRewardModelConfig(config: TransformersConfig, label = REWARD_LABEL): TransformersConfig {
  if (isClassifier(config)) return config;
  return {
    ...config,
    architectures: [FAMILIES.get(config.model_type as string)?.className + CLASSIFIER_SUFFIX],
    id2label: { 0: label },
    label2id: { [label]: 0 },
  };
}

function readArchitecture(config: TransformersConfig, settings: DecoderSettings): Architecture {
  const { eos_token_id: stops, pad_token_id: padding, id2label } = parseSettings(sharedSchema, config);
  const { heads, keyValueHeads } = settings;
  if (heads % keyValueHeads)
    throw new SettingError([], `${heads} heads cannot share ${keyValueHeads} key-value heads.`);
  const rewards = isClassifier(config);
  const labels = Object.values(id2label ?? {});
  if (rewards && labels.length !== 1)
    throw new SettingError([], 'it classifies texts. Only a reward model, with one label, is supported.');
  const rewardPadding = rewards && labels[0] !== REWARD_LABEL ? (padding ?? undefined) : undefined;
  return { ...settings, stops, rewards, rewardPadding, frequencies: settings.rope?.frequencies };
}

/** `source` names the checkpoint in errors. */
export function parseArchitecture(content: unknown, source: string): Architecture {
  const unsupported = (reason: string) => inputError(`Covey cannot run ${source}: ${reason}`);
  const config = isRecord(content) ? content : {};
  const type = String(config.model_type ?? 'not given');
  const family = FAMILIES.get(type);
  if (!family) throw unsupported(`its architecture is "${type}", and Covey has ${[...FAMILIES.keys()].join(', ')}.`);
  if (config.quantization_config)
    throw unsupported('it is quantised. Name its 16-bit or 32-bit weights, and set model.quantize.');
  try {
    return readArchitecture(config, family.parse(config));
  } catch (error) {
    if (!(error instanceof SettingError)) throw error;
    throw unsupported(error.path.length > 0 ? `in its config.json, ${error.message}` : error.message);
  }
}

/** The config of a model that is trained from scratch. Its last token is the one that starts and ends a text. */
export function buildScratchConfig(options: ScratchOptions, vocabulary: number): TransformersConfig {
  const { layers, width, heads, context } = options;
  const common = {
    vocab_size: vocabulary,
    bos_token_id: vocabulary - 1,
    eos_token_id: vocabulary - 1,
    tie_word_embeddings: true,
  };
  if (options.name === 'gpt') {
    const sizes = { n_layer: layers, n_embd: width, n_head: heads, n_positions: context };
    return { model_type: 'gpt2', architectures: ['GPT2LMHeadModel'], ...sizes, ...common };
  }
  return {
    model_type: 'llama',
    architectures: ['LlamaForCausalLM'],
    num_hidden_layers: layers,
    hidden_size: width,
    intermediate_size: 3 * width,
    num_attention_heads: heads,
    num_key_value_heads: options.keyValueHeads ?? heads,
    max_position_embeddings: context,
    ...common,
  };
}
