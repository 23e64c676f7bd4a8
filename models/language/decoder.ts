import { gelu, silu } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { withPrefix } from '../../shared/objects.js';
import { suggestName } from '../../shared/suggest.js';
import { float32, type Tensors } from '../../shared/tensor/tensor.js';
import { collectParameterSpecs, type Layer, type ParameterSpecs, type Pass } from '../nn/layer.js';
import { embedding } from '../nn/layers.js';
import type { Architecture } from './architecture.js';
import type { AttentionFn } from './attention.js';
import type { LoraOptions } from './options.js';
import {
  INIT_STD,
  type Projection,
  projection,
  reciprocalLayerNorm,
  rmsNorm,
  rotaryEmbedding,
  withLora,
} from './transformer-layers.js';

/** A decoder-only transformer, with the tensor names of `transformers`. */
export interface Decoder {
  readonly architecture: Architecture;
  readonly tensors: ParameterSpecs;
  /** The names of the large tensors. A tied model's `output` is its `embedding`. */
  readonly matrices: { readonly embedding: string; readonly output: string; readonly projections: readonly string[] };
  /** Variables that the decoder reads and that no checkpoint holds, such as RoPE's frequencies. */
  readonly constants: Tensors;
  /** Token ids of any shape to vectors. */
  embed(tokens: Tensor, pass: Pass): Tensor;
  /** Vectors [batch, time, width] at `positions` [batch, time] to last-layer states [batch * time, width]. */
  states(vectors: Tensor, positions: Tensor, attend: AttentionFn, pass: Pass): Tensor;
  /** [vocabulary, width], or one row for a reward model. A state's logits are its products with the rows. */
  unembedding(pass: Pass): Tensor;
}

/** A reward model's output layer. */
export const REWARD_HEAD = 'score.weight';

/** Applies a layer of one block to [rows, width]. */
type ApplyLayer = (name: string, x: Tensor) => Tensor;

/** What differs between GPT-2 and Llama. Both have pre-norm blocks of attention and then a feed-forward network. */
interface DecoderFamily {
  readonly names: Record<
    'tokens' | 'blocks' | 'finalNorm' | 'attentionNorm' | 'attentionOut' | 'feedForwardNorm',
    string
  > & { positions?: string };
  readonly norm: Layer;
  readonly projections: Readonly<Record<string, Projection>>;
  queriesKeysValues(apply: ApplyLayer, x: Tensor): Tensor[];
  feedForward(apply: ApplyLayer, x: Tensor): Tensor;
}

function gpt2({ width, inner, epsilon, inputsFirst }: Architecture): DecoderFamily {
  const layout = { bias: true, inputsFirst };
  return {
    names: {
      tokens: 'transformer.wte',
      positions: 'transformer.wpe',
      blocks: 'transformer.h',
      finalNorm: 'transformer.ln_f',
      attentionNorm: 'ln_1',
      attentionOut: 'attn.c_proj',
      feedForwardNorm: 'ln_2',
    },
    norm: reciprocalLayerNorm(width, epsilon),
    projections: {
      'attn.c_attn': projection(width, 3 * width, layout),
      'attn.c_proj': projection(width, width, layout),
      'mlp.c_fc': projection(width, inner, layout),
      'mlp.c_proj': projection(inner, width, layout),
    },
    queriesKeysValues: (apply, x) => range(3).map((i) => apply('attn.c_attn', x).slice(1, i * width, (i + 1) * width)),
    feedForward: (apply, x) => apply('mlp.c_proj', gelu(apply('mlp.c_fc', x))),
  };
}

function llama({ width, inner, heads, keyValueHeads, headWidth, epsilon, biases }: Architecture): DecoderFamily {
  const attention = { bias: biases.attention };
  const feedForward = { bias: biases.feedForward };
  return {
    names: {
      tokens: 'model.embed_tokens',
      blocks: 'model.layers',
      finalNorm: 'model.norm',
      attentionNorm: 'input_layernorm',
      attentionOut: 'self_attn.o_proj',
      feedForwardNorm: 'post_attention_layernorm',
    },
    norm: rmsNorm(width, epsilon),
    projections: {
      'self_attn.q_proj': projection(width, heads * headWidth, attention),
      'self_attn.k_proj': projection(width, keyValueHeads * headWidth, attention),
      'self_attn.v_proj': projection(width, keyValueHeads * headWidth, attention),
      'self_attn.o_proj': projection(heads * headWidth, width, attention),
      'mlp.gate_proj': projection(width, inner, feedForward),
      'mlp.up_proj': projection(width, inner, feedForward),
      'mlp.down_proj': projection(inner, width, feedForward),
    },
    queriesKeysValues: (apply, x) => [...'qkv'].map((letter) => apply(`self_attn.${letter}_proj`, x)),
    feedForward: (apply, x) => apply('mlp.down_proj', silu(apply('mlp.gate_proj', x)).mul(apply('mlp.up_proj', x))),
  };
}

const DEFAULT_TARGETS = { gpt2: ['c_attn'], llama: ['q_proj', 'v_proj'] };
const ROPE_FREQUENCIES = 'rotation.frequencies';

export const resolveLoraTargets = ({ family }: Architecture, { targets }: LoraOptions) =>
  targets ?? DEFAULT_TARGETS[family];

function applyAdapters(
  projections: DecoderFamily['projections'],
  targets: string[],
  adapt: (base: Projection) => Projection,
) {
  const layers = { ...projections };
  for (const target of targets) {
    const names = Object.keys(projections).filter((name) => `.${name}`.endsWith(`.${target}`));
    const layerNames = Object.keys(projections).map((name) => name.split('.')[1]);
    if (names.length === 0)
      throw inputError(
        `lora.targets: the model has no layer "${target}". ${suggestName(target, [...new Set(layerNames)])}`,
      );
    for (const name of names) layers[name] = adapt(projections[name]);
  }
  return layers;
}

/** `adapter` takes the place of plain LoRA in the layers that `lora` names. */
export function createDecoder(architecture: Architecture, lora?: LoraOptions, adapter = withLora): Decoder {
  const { vocabulary, context, layers, width, headWidth, tied, frequencies, rewards } = architecture;
  const family = { gpt2, llama }[architecture.family](architecture);
  const { names, norm } = family;
  const block: Record<string, Layer> = {
    [names.attentionNorm]: norm,
    [names.feedForwardNorm]: norm,
    ...(lora
      ? applyAdapters(family.projections, resolveLoraTargets(architecture, lora), (base) =>
          adapter(base, lora.rank, lora.alpha / lora.rank),
        )
      : family.projections),
  };
  const embeddingTable = (rows: number) => embedding(rows, width, { deviation: INIT_STD });
  const parts: Record<string, Layer> = {
    [names.tokens]: embeddingTable(vocabulary),
    ...(names.positions && { [names.positions]: embeddingTable(context) }),
    ...Object.assign({}, ...range(layers).map((layer) => withPrefix(`${names.blocks}.${layer}.`, block))),
    [names.finalNorm]: norm,
    ...(rewards ? { score: embedding(1, width, { deviation: 0 }) } : !tied && { lm_head: embeddingTable(vocabulary) }),
  };
  const run = (name: string, x: Tensor, pass: Pass) => parts[name].forward(x, pass.within(name));
  const matrices = {
    embedding: `${names.tokens}.weight`,
    output: rewards ? REWARD_HEAD : `${tied ? names.tokens : 'lm_head'}.weight`,
    projections: range(layers).flatMap((layer) =>
      Object.keys(family.projections).map((name) => `${names.blocks}.${layer}.${name}.weight`),
    ),
  };

  return {
    architecture,
    tensors: collectParameterSpecs(parts),
    matrices,
    constants: frequencies ? { [ROPE_FREQUENCIES]: float32(frequencies) } : {},
    embed: (tokens, pass) => run(names.tokens, tokens, pass),
    unembedding: (pass) => pass.get(matrices.output),

    states(vectors, positions, attend, pass) {
      const [batch, time] = positions.shape;
      const rotate = frequencies ? rotaryEmbedding(positions, pass.get(ROPE_FREQUENCIES)) : (x: Tensor) => x;
      const splitHeads = (x: Tensor) => x.reshape([x.shape[0], -1, headWidth]);
      const headsFirst = (x: Tensor) => x.reshape([batch, time, -1, headWidth]).transpose([0, 2, 1, 3]);

      let x = vectors.reshape([-1, width]);
      if (names.positions) x = x.add(run(names.positions, positions.reshape([-1]), pass));
      for (const layer of range(layers)) {
        const apply: ApplyLayer = (name, input) => run(`${names.blocks}.${layer}.${name}`, input, pass);
        const [queries, keys, values] = family.queriesKeysValues(apply, apply(names.attentionNorm, x)).map(splitHeads);
        const scaled = rotate(queries).mul(headWidth ** -0.5);
        const attended = attend(layer, headsFirst(scaled), headsFirst(rotate(keys)), headsFirst(values));
        x = x.add(apply(names.attentionOut, attended.transpose([0, 2, 1, 3]).reshape([x.shape[0], -1])));
        x = x.add(family.feedForward(apply, apply(names.feedForwardNorm, x)));
      }
      return run(names.finalNorm, x, pass);
    },
  };
}
