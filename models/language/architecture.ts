import * as z from 'zod';
import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { isRecord } from '../../shared/objects.js';
import { parseSettings, SettingError } from '../../shared/settings.js';
import type { ScratchOptions } from './options.js';

/** The content of a `config.json`, as `transformers` writes it. */
export type TransformersConfig = Readonly<Record<string, unknown>>;

export interface Architecture {
  readonly family: 'gpt2' | 'llama';
  readonly vocabulary: number;
  /** The most tokens that a prompt and its answer may have together. */
  readonly context: number;
  readonly layers: number;
  readonly width: number;
  /** The width inside a feed-forward block. */
  readonly inner: number;
  readonly heads: number;
  readonly keyValueHeads: number;
  readonly headWidth: number;
  readonly epsilon: number;
  /** Whether the output layer is the embedding table. */
  readonly tied: boolean;
  readonly biases: { readonly attention: boolean; readonly feedForward: boolean };
  /** Whether a projection's weights are [inputs, outputs], as in GPT-2, and not the other way round. */
  readonly inputsFirst?: boolean;
  /** RoPE's radians per position, for each rotated pair. Without them, position embeddings are learned. */
  readonly frequencies?: readonly number[];
  /** Tokens that end an answer. */
  readonly stops: readonly number[];
  /** Whether this is a reward model, whose output layer has one row and which cannot generate text. */
  readonly rewards: boolean;
}

const size = z.int().positive();
const stops = z
  .union([z.int(), z.array(z.int())])
  .nullish()
  .transform((ids) => [ids ?? []].flat());
/** A config key that changes the model's function, and of which Covey implements only these values. */
const only = <T extends string | boolean>(...values: T[]) => z.literal(values).optional();

const gpt2Schema = z.object({
  vocab_size: size.default(50257),
  n_positions: size.default(1024),
  n_layer: size.default(12),
  n_embd: size.default(768),
  n_inner: size.nullish(),
  n_head: size.default(12),
  layer_norm_epsilon: z.number().positive().default(1e-5),
  tie_word_embeddings: z.boolean().default(true),
  eos_token_id: stops,
  activation_function: only('gelu_new', 'gelu_pytorch_tanh'),
  scale_attn_weights: only(true),
  scale_attn_by_inverse_layer_idx: only(false),
  add_cross_attention: only(false),
});

const ropeKind = z.enum(['default', 'linear', 'llama3']).optional();
const ropeSchema = z.object({
  rope_type: ropeKind,
  type: ropeKind,
  rope_theta: z.number().positive().optional(),
  factor: z.number().positive().default(1),
  low_freq_factor: z.number().positive().default(1),
  high_freq_factor: z.number().positive().default(4),
  original_max_position_embeddings: size.default(8192),
});

const llamaSchema = z.object({
  vocab_size: size,
  max_position_embeddings: size.default(2048),
  num_hidden_layers: size,
  hidden_size: size,
  intermediate_size: size,
  num_attention_heads: size,
  num_key_value_heads: size.nullish(),
  head_dim: size.nullish(),
  rms_norm_eps: z.number().positive().default(1e-6),
  tie_word_embeddings: z.boolean().default(false),
  attention_bias: z.boolean().default(false),
  mlp_bias: z.boolean().default(false),
  rope_theta: z.number().positive().default(10000),
  rope_scaling: ropeSchema.nullish(),
  /** What version 5 of `transformers` writes in place of the two keys above. */
  rope_parameters: ropeSchema.nullish(),
  eos_token_id: stops,
  hidden_act: only('silu'),
});

function computeRopeFrequencies(config: z.output<typeof llamaSchema>, headWidth: number): number[] {
  const rope = config.rope_parameters ?? config.rope_scaling ?? ropeSchema.parse({});
  const kind = rope.rope_type ?? rope.type ?? 'default';
  return range(headWidth / 2).map((pair) => {
    const frequency = (rope.rope_theta ?? config.rope_theta) ** ((-2 * pair) / headWidth);
    if (kind !== 'llama3') return kind === 'linear' ? frequency / rope.factor : frequency;
    // Llama 3's scaling: low frequencies are divided by the factor, high ones are kept, and those between are blended.
    const rotations = (rope.original_max_position_embeddings * frequency) / (2 * Math.PI);
    const blend = Math.min(
      1,
      Math.max(0, (rotations - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor)),
    );
    return frequency * (blend + (1 - blend) / rope.factor);
  });
}

const familyParsers: Record<string, (config: TransformersConfig) => Omit<Architecture, 'rewards'>> = {
  gpt2(config) {
    const c = parseSettings(gpt2Schema, config);
    return {
      family: 'gpt2',
      vocabulary: c.vocab_size,
      context: c.n_positions,
      layers: c.n_layer,
      width: c.n_embd,
      inner: c.n_inner ?? 4 * c.n_embd,
      heads: c.n_head,
      keyValueHeads: c.n_head,
      headWidth: c.n_embd / c.n_head,
      epsilon: c.layer_norm_epsilon,
      tied: c.tie_word_embeddings,
      biases: { attention: true, feedForward: true },
      inputsFirst: true,
      stops: c.eos_token_id,
    };
  },
  llama(config) {
    const c = parseSettings(llamaSchema, config);
    const headWidth = c.head_dim ?? c.hidden_size / c.num_attention_heads;
    return {
      family: 'llama',
      vocabulary: c.vocab_size,
      context: c.max_position_embeddings,
      layers: c.num_hidden_layers,
      width: c.hidden_size,
      inner: c.intermediate_size,
      heads: c.num_attention_heads,
      keyValueHeads: c.num_key_value_heads ?? c.num_attention_heads,
      headWidth,
      epsilon: c.rms_norm_eps,
      tied: c.tie_word_embeddings,
      biases: { attention: c.attention_bias, feedForward: c.mlp_bias },
      frequencies: computeRopeFrequencies(c, headWidth),
      stops: c.eos_token_id,
    };
  },
};

const CLASSIFIER_SUFFIX = 'ForSequenceClassification';

const isClassifier = ({ architectures }: TransformersConfig) => String(architectures).endsWith(CLASSIFIER_SUFFIX);

/** The config of the same network with a reward head, as `transformers` names it. */
export const toRewardModelConfig = (config: TransformersConfig): TransformersConfig => ({
  ...config,
  architectures: [(config.model_type === 'gpt2' ? 'GPT2' : 'Llama') + CLASSIFIER_SUFFIX],
  id2label: { 0: 'reward' },
  label2id: { reward: 0 },
});

/** `source` names the checkpoint in errors. */
export function parseArchitecture(config: unknown, source: string): Architecture {
  const unsupported = (reason: string) => inputError(`Covey cannot run ${source}: ${reason}`);
  const type = isRecord(config) ? config.model_type : undefined;
  if (typeof type !== 'string' || !Object.hasOwn(familyParsers, type))
    throw unsupported(`its architecture is "${type ?? 'not given'}", and only "gpt2" and "llama" are supported.`);
  if ((config as TransformersConfig).quantization_config)
    throw unsupported('it is quantised. Use f32, f16 or bf16 weights.');
  let architecture: Architecture;
  try {
    architecture = {
      ...familyParsers[type](config as TransformersConfig),
      rewards: isClassifier(config as TransformersConfig),
    };
  } catch (error) {
    throw error instanceof SettingError ? unsupported(`in its config.json, ${error.message}`) : error;
  }
  const { width, heads, keyValueHeads, headWidth, frequencies } = architecture;
  if (architecture.rewards && Object.keys((config as TransformersConfig).id2label ?? {}).length !== 1)
    throw unsupported('it classifies texts. Only a reward model, with one label, is supported.');
  if (!Number.isInteger(headWidth)) throw unsupported(`a width of ${width} cannot be shared among ${heads} heads.`);
  if (frequencies && headWidth % 2)
    throw unsupported(`its heads are ${headWidth} wide, and rotation needs an even width.`);
  if (heads % keyValueHeads) throw unsupported(`${heads} heads cannot share ${keyValueHeads} key-value heads.`);
  return architecture;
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
