// What each family's config.json says about the decoder. The defaults are those of transformers.
import * as z from 'zod';
import { range } from '../../shared/math.js';
import { parseSettings, SettingError } from '../../shared/settings.js';
import { divideAmongHeads, only, size } from './config-keys.js';
import { computeRope, type Rope, type RopeSettings, ropeSchema } from './rope.js';

export interface DecoderSettings {
  /** Whose blocks and tensor names it has. Every family but GPT-2 is a variation on Llama. */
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
  /** `attentionOut` is as `attention` unless it is given. */
  readonly biases: { readonly attention: boolean; readonly attentionOut?: boolean; readonly feedForward: boolean };
  /** Without it, position embeddings are learned. */
  readonly rope?: Rope;
  /** For each layer that has a sliding window, how many of the latest positions a token sees, its own among them. */
  readonly windows?: readonly (number | undefined)[];
  /** What those layers have in place of `rope`. */
  readonly slidingRope?: Rope;
  /** Whether a projection's weights are [inputs, outputs], as in GPT-2, and not the other way round. */
  readonly inputsFirst?: boolean;
  /** Whether one projection gives queries, keys and values, and one the feed-forward block's gate and input. */
  readonly joinedProjections?: boolean;
  /** Whether each head's queries and keys are normalised. */
  readonly queryKeyNorm?: boolean;
  /** Whether the outputs of attention and of the feed-forward block are normalised too. */
  readonly outputNorms?: boolean;
  /** Whether a norm multiplies by one plus its weight. */
  readonly zeroCenteredNorms?: boolean;
  /** Of the feed-forward block's gate. By default SiLU. */
  readonly activation?: 'silu' | 'gelu';
  readonly embeddingScale?: number;
  /** Multiplies attention's scores. By default one over the root of `headWidth`. */
  readonly attentionScale?: number;
}

export interface Family {
  /** How the names of its classes in transformers begin. */
  readonly className: string;
  /** The keys of config.json that `parse` reads. */
  readonly keys: readonly string[];
  parse(config: unknown): DecoderSettings;
}

const defineFamily = <Schema extends z.ZodObject>(
  className: string,
  schema: Schema,
  describe: (config: z.output<Schema>) => DecoderSettings,
): Family => ({
  className,
  keys: Object.keys(schema.shape),
  parse: (config) => describe(parseSettings(schema, config)),
});

const positive = z.number().positive();

const gpt2 = defineFamily(
  'GPT2',
  z.object({
    vocab_size: size.default(50257),
    n_positions: size.default(1024),
    n_layer: size.default(12),
    n_embd: size.default(768),
    n_inner: size.nullish(),
    n_head: size.default(12),
    layer_norm_epsilon: positive.default(1e-5),
    tie_word_embeddings: z.boolean().default(true),
    activation_function: only('gelu_new', 'gelu_pytorch_tanh'),
    scale_attn_weights: only(true),
    scale_attn_by_inverse_layer_idx: only(false),
  }),
  (c) => ({
    family: 'gpt2',
    vocabulary: c.vocab_size,
    context: c.n_positions,
    layers: c.n_layer,
    width: c.n_embd,
    inner: c.n_inner ?? 4 * c.n_embd,
    heads: c.n_head,
    keyValueHeads: c.n_head,
    headWidth: divideAmongHeads(c.n_embd, c.n_head),
    epsilon: c.layer_norm_epsilon,
    tied: c.tie_word_embeddings,
    biases: { attention: true, feedForward: true },
    inputsFirst: true,
  }),
);

/** Only Phi-3 can leave part of a head unrotated. */
const wholeHeadRope = ropeSchema.extend({ partial_rotary_factor: only(1) });

/** The keys that Llama and all its variations have. */
const commonSchema = z.object({
  vocab_size: size,
  max_position_embeddings: size.default(2048),
  original_max_position_embeddings: size.optional(),
  num_hidden_layers: size,
  hidden_size: size,
  intermediate_size: size,
  num_attention_heads: size,
  num_key_value_heads: size.nullish(),
  head_dim: size.nullish(),
  rms_norm_eps: positive.default(1e-6),
  tie_word_embeddings: z.boolean().default(false),
  attention_bias: only(false),
  mlp_bias: only(false),
  hidden_act: only('silu'),
  rope_theta: positive.default(10000),
  rope_scaling: wholeHeadRope.nullish(),
  /** What version 5 of transformers writes in place of the two keys above. */
  rope_parameters: wholeHeadRope.nullish(),
  partial_rotary_factor: only(1),
});

type CommonConfig = Omit<
  z.output<typeof commonSchema>,
  'attention_bias' | 'mlp_bias' | 'hidden_act' | 'rope_scaling' | 'rope_parameters' | 'partial_rotary_factor'
> & { attention_bias?: boolean; mlp_bias?: boolean };

type FlatRopeConfig = CommonConfig & {
  [Key in 'rope_scaling' | 'rope_parameters']?: z.output<typeof ropeSchema> | null;
};

/** Where a config has both keys, transformers takes `rope_scaling` and drops all of the other. */
function readRopeSettings(c: FlatRopeConfig): RopeSettings {
  const settings = c.rope_scaling && Object.keys(c.rope_scaling).length > 0 ? c.rope_scaling : c.rope_parameters;
  return {
    ...settings,
    rope_theta: settings?.rope_theta ?? c.rope_theta,
    original_max_position_embeddings: c.original_max_position_embeddings ?? settings?.original_max_position_embeddings,
  };
}

function describeLlama(c: CommonConfig, rope: RopeSettings): DecoderSettings {
  const headWidth = c.head_dim ?? divideAmongHeads(c.hidden_size, c.num_attention_heads);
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
    biases: { attention: c.attention_bias ?? false, feedForward: c.mlp_bias ?? false },
    rope: computeRope(rope, headWidth, c.max_position_embeddings),
  };
}

const layerTypes = z.array(z.enum(['full_attention', 'sliding_attention'])).nullish();

/** `slides` decides for a config that lists no `layer_types`. */
function listWindows(
  c: { num_hidden_layers: number; sliding_window?: number | null; layer_types?: string[] | null },
  slides: (layer: number) => boolean,
): (number | undefined)[] {
  const { num_hidden_layers: layers, sliding_window: window, layer_types: types } = c;
  if (!types) return range(layers).map((layer) => (window && slides(layer) ? window : undefined));
  if (types.length !== layers) throw new SettingError(['layer_types'], `it has ${types.length} layers, not ${layers}.`);
  if (!window && types.includes('sliding_attention'))
    throw new SettingError(['layer_types'], 'it has sliding layers, and the model has no sliding window.');
  return types.map((type) => (window && type === 'sliding_attention' ? window : undefined));
}

const llama = defineFamily(
  'Llama',
  commonSchema.extend({ attention_bias: z.boolean().optional(), mlp_bias: z.boolean().optional() }),
  (c) => describeLlama(c, readRopeSettings(c)),
);

const mistral = defineFamily(
  'Mistral',
  commonSchema.extend({
    max_position_embeddings: size.default(131072),
    num_key_value_heads: size.nullable().default(8),
    sliding_window: size.nullable().default(4096),
  }),
  (c) => ({ ...describeLlama(c, readRopeSettings(c)), windows: listWindows(c, () => true) }),
);

const qwenSchema = commonSchema.extend({
  max_position_embeddings: size.default(32768),
  num_key_value_heads: size.nullable().default(32),
  use_sliding_window: z.boolean().default(false),
  sliding_window: size.nullable().default(4096),
  max_window_layers: z.int().nonnegative().default(28),
  layer_types: layerTypes,
  use_mrope: only(false),
});

const describeQwen = (c: FlatRopeConfig & Omit<z.output<typeof qwenSchema>, 'attention_bias'>): DecoderSettings => ({
  ...describeLlama(c, readRopeSettings(c)),
  windows: listWindows(
    { ...c, sliding_window: c.use_sliding_window ? c.sliding_window : null },
    (layer) => layer >= c.max_window_layers,
  ),
});

const qwen2 = defineFamily('Qwen2', qwenSchema.extend({ attention_bias: only(true) }), (c) => ({
  ...describeQwen(c),
  biases: { attention: true, attentionOut: false, feedForward: false },
}));

const qwen3 = defineFamily(
  'Qwen3',
  qwenSchema.extend({ head_dim: size.default(128), attention_bias: z.boolean().optional() }),
  (c) => ({ ...describeQwen(c), queryKeyNorm: true }),
);

const phi3 = defineFamily(
  'Phi3',
  commonSchema.extend({
    max_position_embeddings: size.default(4096),
    original_max_position_embeddings: size.default(4096),
    rms_norm_eps: positive.default(1e-5),
    sliding_window: size.nullish(),
    rope_scaling: ropeSchema.nullish(),
    rope_parameters: ropeSchema.nullish(),
    partial_rotary_factor: positive.max(1).optional(),
    // Phi-4-mini has these.
    lm_head_bias: only(false),
    full_attn_mod: only(1),
    interpolate_factor: only(1),
  }),
  (c) => {
    const rope = readRopeSettings(c);
    const type = rope.rope_type ?? rope.type;
    const settings = {
      ...rope,
      // The first Phi-3 checkpoints gave LongRoPE that name.
      rope_type: type === 'yarn' ? 'longrope' : type,
      partial_rotary_factor: rope.partial_rotary_factor ?? c.partial_rotary_factor,
    } as const;
    return { ...describeLlama(c, settings), windows: listWindows(c, () => true), joinedProjections: true };
  },
);

const gemma3 = defineFamily(
  'Gemma3Text',
  commonSchema.extend({
    max_position_embeddings: size.default(131072),
    num_key_value_heads: size.default(4),
    head_dim: size.default(256),
    tie_word_embeddings: z.boolean().default(true),
    attention_bias: z.boolean().optional(),
    hidden_act: only('gelu_pytorch_tanh'),
    hidden_activation: only('gelu_pytorch_tanh'),
    query_pre_attn_scalar: positive.default(256),
    sliding_window: size.default(4096),
    sliding_window_pattern: size.default(6),
    layer_types: layerTypes,
    rope_theta: positive.default(1_000_000),
    rope_local_base_freq: positive.default(10_000),
    rope_parameters: z
      .strictObject({ full_attention: wholeHeadRope.nullish(), sliding_attention: wholeHeadRope.nullish() })
      .nullish(),
    attn_logit_softcapping: only(null),
    final_logit_softcapping: only(null),
    use_bidirectional_attention: only(false, null),
  }),
  (c) => {
    const fullRope = c.rope_parameters?.full_attention ?? ({ rope_type: 'default' } as const);
    const slidingRope = { rope_theta: c.rope_local_base_freq, ...c.rope_parameters?.sliding_attention };
    return {
      ...describeLlama(c, { rope_theta: c.rope_theta, ...fullRope, ...c.rope_scaling }),
      windows: listWindows(c, (layer) => (layer + 1) % c.sliding_window_pattern > 0),
      slidingRope: computeRope(slidingRope, c.head_dim, c.max_position_embeddings),
      queryKeyNorm: true,
      outputNorms: true,
      zeroCenteredNorms: true,
      activation: 'gelu',
      embeddingScale: Math.sqrt(c.hidden_size),
      attentionScale: c.query_pre_attn_scalar ** -0.5,
    };
  },
);

/** By `model_type`. */
export const FAMILIES = new Map(Object.entries({ gpt2, llama, mistral, qwen2, qwen3, phi3, gemma3_text: gemma3 }));
