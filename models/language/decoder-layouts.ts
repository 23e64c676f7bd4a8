import { gelu, silu } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { total } from '../../shared/math.js';
import type { Layer } from '../nn/layer.js';
import type { Architecture } from './architecture.js';
import {
  type Projection,
  projection,
  reciprocalLayerNorm,
  rmsNorm,
  zeroCenteredRmsNorm,
} from './transformer-layers.js';

/** Applies a layer of one block. */
export type ApplyLayer = (name: string, x: Tensor) => Tensor;

/** What differs between GPT-2 and the variations on Llama. All have blocks of attention and then a feed-forward network. */
export interface DecoderLayout {
  readonly names: Record<'tokens' | 'blocks' | 'finalNorm', string> & { positions?: string };
  readonly finalNorm: Layer;
  readonly norms: Readonly<Record<string, Layer>>;
  readonly projections: Readonly<Record<string, Projection>>;
  readonly defaultTargets: readonly string[];
  /** From a block's input [rows, width], each as [rows, heads, headWidth]. */
  queriesKeysValues(apply: ApplyLayer, x: Tensor): Tensor[];
  /** What attention adds to the block's input, from its heads' results [rows, heads * headWidth]. */
  attentionOutput(apply: ApplyLayer, attended: Tensor): Tensor;
  /** What the feed-forward network adds to `x`. */
  feedForward(apply: ApplyLayer, x: Tensor): Tensor;
}

function splitColumns(x: Tensor, widths: readonly number[]): Tensor[] {
  return widths.map((_, i) => x.slice(1, total(widths.slice(0, i)), total(widths.slice(0, i + 1))));
}

const splitHeads = (x: Tensor, headWidth: number) => x.reshape([x.shape[0], -1, headWidth]);

function layOutGpt2({ width, inner, headWidth, epsilon, inputsFirst }: Architecture): DecoderLayout {
  const options = { bias: true, inputsFirst };
  const norm = reciprocalLayerNorm(width, epsilon);
  return {
    names: {
      tokens: 'transformer.wte',
      positions: 'transformer.wpe',
      blocks: 'transformer.h',
      finalNorm: 'transformer.ln_f',
    },
    finalNorm: norm,
    norms: { ln_1: norm, ln_2: norm },
    projections: {
      'attn.c_attn': projection(width, 3 * width, options),
      'attn.c_proj': projection(width, width, options),
      'mlp.c_fc': projection(width, inner, options),
      'mlp.c_proj': projection(inner, width, options),
    },
    defaultTargets: ['c_attn'],
    queriesKeysValues: (apply, x) =>
      splitColumns(apply('attn.c_attn', apply('ln_1', x)), [width, width, width]).map((part) =>
        splitHeads(part, headWidth),
      ),
    attentionOutput: (apply, attended) => apply('attn.c_proj', attended),
    feedForward: (apply, x) => apply('mlp.c_proj', gelu(apply('mlp.c_fc', apply('ln_2', x)))),
  };
}

function layOutLlama(architecture: Architecture): DecoderLayout {
  const { width, inner, heads, keyValueHeads, headWidth, epsilon, biases } = architecture;
  const { joinedProjections, queryKeyNorm, outputNorms } = architecture;
  const norm = (size: number) => (architecture.zeroCenteredNorms ? zeroCenteredRmsNorm : rmsNorm)(size, epsilon);
  const activate = architecture.activation === 'gelu' ? gelu : silu;
  const attention = { bias: biases.attention };
  const feedForward = { bias: biases.feedForward };
  const qkvWidths = [heads, keyValueHeads, keyValueHeads].map((count) => count * headWidth);
  const attentionInputs: Record<string, Projection> = joinedProjections
    ? { 'self_attn.qkv_proj': projection(width, total(qkvWidths), attention) }
    : {
        'self_attn.q_proj': projection(width, qkvWidths[0], attention),
        'self_attn.k_proj': projection(width, qkvWidths[1], attention),
        'self_attn.v_proj': projection(width, qkvWidths[2], attention),
      };
  const feedForwardInputs: Record<string, Projection> = joinedProjections
    ? { 'mlp.gate_up_proj': projection(width, 2 * inner, feedForward) }
    : { 'mlp.gate_proj': projection(width, inner, feedForward), 'mlp.up_proj': projection(width, inner, feedForward) };
  return {
    names: { tokens: 'model.embed_tokens', blocks: 'model.layers', finalNorm: 'model.norm' },
    finalNorm: norm(width),
    norms: {
      input_layernorm: norm(width),
      post_attention_layernorm: norm(width),
      ...(outputNorms && { pre_feedforward_layernorm: norm(width), post_feedforward_layernorm: norm(width) }),
      ...(queryKeyNorm && { 'self_attn.q_norm': norm(headWidth), 'self_attn.k_norm': norm(headWidth) }),
    },
    projections: {
      ...attentionInputs,
      'self_attn.o_proj': projection(heads * headWidth, width, { bias: biases.attentionOut ?? biases.attention }),
      ...feedForwardInputs,
      'mlp.down_proj': projection(inner, width, feedForward),
    },
    defaultTargets: joinedProjections ? ['qkv_proj'] : ['q_proj', 'v_proj'],
    queriesKeysValues(apply, x) {
      const normed = apply('input_layernorm', x);
      const projected = Object.keys(attentionInputs).map((name) => apply(name, normed));
      const parts = joinedProjections ? splitColumns(projected[0], qkvWidths) : projected;
      const [queries, keys, values] = parts.map((part) => splitHeads(part, headWidth));
      if (!queryKeyNorm) return [queries, keys, values];
      return [apply('self_attn.q_norm', queries), apply('self_attn.k_norm', keys), values];
    },
    attentionOutput(apply, attended) {
      const output = apply('self_attn.o_proj', attended);
      return outputNorms ? apply('post_attention_layernorm', output) : output;
    },
    feedForward(apply, x) {
      // Llama's name for this norm is Gemma's for the one on attention's output.
      const normed = apply(outputNorms ? 'pre_feedforward_layernorm' : 'post_attention_layernorm', x);
      const projected = Object.keys(feedForwardInputs).map((name) => apply(name, normed));
      const [gate, up] = joinedProjections ? splitColumns(projected[0], [inner, inner]) : projected;
      const output = apply('mlp.down_proj', activate(gate).mul(up));
      return outputNorms ? apply('post_feedforward_layernorm', output) : output;
    },
  };
}

export const layOutDecoder = (architecture: Architecture): DecoderLayout =>
  architecture.family === 'gpt2' ? layOutGpt2(architecture) : layOutLlama(architecture);
