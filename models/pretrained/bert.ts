// BERT, RoBERTa and DistilBERT, as transformers' classes for sequence classification. The defaults are those of transformers.
import * as z from 'zod';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { range } from '../../shared/math.js';
import { only, size } from '../language/config-keys.js';
import { reciprocalLayerNorm } from '../language/transformer-layers.js';
import { dropout, embedding, relu } from '../nn/layers.js';
import { chain, mergeParameterSpecs, type Stage } from '../nn/stages.js';
import { type BuildContext, defineFamily, dropoutRate, type EncoderParts, named, stateless, unused } from './family.js';
import { PADDING_ID } from './network.js';
import { readSentenceModules } from './sentence-transformers.js';
import {
  activationSchema,
  type BlockLayout,
  type BlockSettings,
  dense,
  selectFirstToken,
  transformerBlock,
} from './transformer-encoder.js';

interface TextEncoderSettings {
  readonly className: string;
  readonly prefix: string;
  /** The module that lists the blocks, after `prefix`. */
  readonly blockList: string;
  readonly layers: number;
  readonly block: Omit<BlockSettings, 'normFirst' | 'queryKeyValueBias' | 'findTokens'>;
  readonly vocabulary: number;
  readonly positions: number;
  /** The row of the position embeddings that a text's first token takes. */
  readonly firstPosition: number;
  readonly tokenTypes?: number;
  readonly embeddingDropout: number;
  /** From the first token's state to the outputs. */
  readonly head: readonly Stage[];
  readonly loraTargets: readonly string[];
}

const findTokens = (ids: Tensor) => ids.greater(PADDING_ID).cast('float32');

function textEmbeddings(settings: TextEncoderSettings, context: BuildContext): Stage {
  const { width, epsilon } = settings.block;
  const name = `${settings.prefix}embeddings`;
  const table = (kind: string, rows: number) => named(`${name}.${kind}_embeddings`, embedding(rows, width));
  const words = table('word', settings.vocabulary);
  const positions = table('position', settings.positions);
  const types = settings.tokenTypes === undefined ? undefined : table('token_type', settings.tokenTypes);
  const output = chain([
    named(`${name}.LayerNorm`, reciprocalLayerNorm(width, epsilon)),
    dropout(context.dropout ?? settings.embeddingDropout),
  ]);
  return {
    name,
    tensors: mergeParameterSpecs([words, positions, ...(types ? [types] : []), output]),
    forward(ids, pass) {
      const { trace } = pass;
      const [, time] = ids.shape;
      const maxTokens = settings.positions - settings.firstPosition;
      if (typeof time === 'number' && time > maxTokens)
        throw new RangeError(`The model has positions for ${maxTokens} tokens, not ${time}`);
      let offsets = positions.forward(trace.iota(time).add(settings.firstPosition), pass);
      // A single text is all of the first type.
      if (types) offsets = offsets.add(types.forward(trace.iota(1), pass));
      return output.forward(words.forward(ids.cast('int32').maximum(0), pass).add(offsets), pass);
    },
  };
}

function buildTextEncoder(settings: TextEncoderSettings, context: BuildContext): EncoderParts {
  const { className, prefix, vocabulary, loraTargets } = settings;
  const block = { ...settings.block, normFirst: false, queryKeyValueBias: true, findTokens };
  const blocks = range(settings.layers).map((i) =>
    transformerBlock(`${prefix}${settings.blockList}.${i}`, block, context),
  );
  const { sentenceTransformers } = context.configs;
  const sentence = sentenceTransformers && readSentenceModules(sentenceTransformers);
  const pooling: Stage = {
    name: 'pooling',
    tensors: {},
    forward: (states, _, ids) => (sentence ? sentence.pool(states, findTokens(ids)) : selectFirstToken(states)),
  };
  const width = block.width * (sentence?.poolingCount ?? 1);
  const maxPositions = settings.positions - settings.firstPosition;
  return {
    library: sentence ? 'sentence-transformers' : 'transformers',
    className,
    prefix,
    width,
    loraTargets,
    preprocessing: {
      kind: 'text',
      vocabulary,
      context: maxPositions,
      maxTokens: Math.min(maxPositions, sentence?.maxTokens ?? maxPositions),
      lowerCase: sentence?.lowerCase ?? false,
    },
    backbone: [textEmbeddings(settings, context), ...blocks, pooling],
    head: sentence ? [dense('classifier', width, context.outputs)] : settings.head,
  };
}

const sharedSchema = z.object({
  vocab_size: size.default(30522),
  max_position_embeddings: size.default(512),
  is_decoder: only(false),
  tie_word_embeddings: unused,
  // Some checkpoints have these, and transformers reads none of them.
  directionality: unused,
  pooler_fc_size: unused,
  pooler_num_attention_heads: unused,
  pooler_num_fc_layers: unused,
  pooler_size_per_head: unused,
  pooler_type: unused,
  sbert_ce_default_activation_function: unused,
  sentence_transformers: unused,
});

const bertSchema = sharedSchema.extend({
  hidden_size: size.default(768),
  num_hidden_layers: size.default(12),
  num_attention_heads: size.default(12),
  intermediate_size: size.default(3072),
  hidden_act: activationSchema,
  hidden_dropout_prob: dropoutRate.default(0.1),
  attention_probs_dropout_prob: dropoutRate.default(0.1),
  classifier_dropout: dropoutRate.nullish(),
  type_vocab_size: size.default(2),
  layer_norm_eps: z.number().positive().default(1e-12),
  position_embedding_type: only('absolute'),
});

const BERT_LAYOUT: BlockLayout = {
  query: 'attention.self.query',
  key: 'attention.self.key',
  value: 'attention.self.value',
  attentionOutput: 'attention.output.dense',
  attentionNorm: 'attention.output.LayerNorm',
  feedForwardInput: 'intermediate.dense',
  feedForwardOutput: 'output.dense',
  feedForwardNorm: 'output.LayerNorm',
};

const describeBertBackbone = (c: z.output<typeof bertSchema>) => ({
  blockList: 'encoder.layer',
  layers: c.num_hidden_layers,
  block: {
    layout: BERT_LAYOUT,
    width: c.hidden_size,
    inner: c.intermediate_size,
    heads: c.num_attention_heads,
    activation: c.hidden_act,
    epsilon: c.layer_norm_eps,
    dropout: {
      probabilities: c.attention_probs_dropout_prob,
      attention: c.hidden_dropout_prob,
      feedForward: c.hidden_dropout_prob,
    },
  },
  vocabulary: c.vocab_size,
  positions: c.max_position_embeddings,
  tokenTypes: c.type_vocab_size,
  embeddingDropout: c.hidden_dropout_prob,
  loraTargets: ['query', 'value'],
});

const tanh = stateless((x) => x.tanh());

export const bert = defineFamily(bertSchema, (c, context) => {
  const width = c.hidden_size;
  const headDropout = dropout(context.dropout ?? c.classifier_dropout ?? c.hidden_dropout_prob);
  const head = [
    { name: 'bert.pooler', ...chain([dense('bert.pooler.dense', width, width), tanh]) },
    { name: 'classifier', ...chain([headDropout, dense('classifier', width, context.outputs)]) },
  ];
  const className = 'BertForSequenceClassification';
  return buildTextEncoder({ ...describeBertBackbone(c), className, prefix: 'bert.', firstPosition: 0, head }, context);
});

const robertaSchema = bertSchema.extend({ vocab_size: size.default(50265), pad_token_id: z.int().min(0).default(1) });

const defineRoberta = (className: string) =>
  defineFamily(robertaSchema, (c, context) => {
    const width = c.hidden_size;
    const headDropout = dropout(context.dropout ?? c.classifier_dropout ?? c.hidden_dropout_prob);
    const head = [
      { name: 'classifier.dense', ...chain([headDropout, dense('classifier.dense', width, width), tanh]) },
      { name: 'classifier.out_proj', ...chain([headDropout, dense('classifier.out_proj', width, context.outputs)]) },
    ];
    const firstPosition = c.pad_token_id + 1;
    return buildTextEncoder(
      { ...describeBertBackbone(c), className, prefix: 'roberta.', firstPosition, head },
      context,
    );
  });

export const roberta = defineRoberta('RobertaForSequenceClassification');
export const xlmRoberta = defineRoberta('XLMRobertaForSequenceClassification');

const DISTILBERT_LAYOUT: BlockLayout = {
  query: 'attention.q_lin',
  key: 'attention.k_lin',
  value: 'attention.v_lin',
  attentionOutput: 'attention.out_lin',
  attentionNorm: 'sa_layer_norm',
  feedForwardInput: 'ffn.lin1',
  feedForwardOutput: 'ffn.lin2',
  feedForwardNorm: 'output_layer_norm',
};

export const distilbert = defineFamily(
  sharedSchema.extend({
    dim: size.default(768),
    n_layers: size.default(6),
    n_heads: size.default(12),
    hidden_dim: size.default(3072),
    activation: activationSchema,
    dropout: dropoutRate.default(0.1),
    attention_dropout: dropoutRate.default(0.1),
    seq_classif_dropout: dropoutRate.default(0.2),
    sinusoidal_pos_embds: only(false),
    qa_dropout: unused,
    tie_weights_: unused,
  }),
  (c, context) =>
    buildTextEncoder(
      {
        className: 'DistilBertForSequenceClassification',
        prefix: 'distilbert.',
        blockList: 'transformer.layer',
        layers: c.n_layers,
        block: {
          layout: DISTILBERT_LAYOUT,
          width: c.dim,
          inner: c.hidden_dim,
          heads: c.n_heads,
          activation: c.activation,
          epsilon: 1e-12,
          dropout: { probabilities: c.attention_dropout, attention: 0, feedForward: c.dropout },
        },
        vocabulary: c.vocab_size,
        positions: c.max_position_embeddings,
        firstPosition: 0,
        embeddingDropout: c.dropout,
        loraTargets: ['q_lin', 'v_lin'],
        head: [
          { name: 'pre_classifier', ...chain([dense('pre_classifier', c.dim, c.dim), stateless(relu)]) },
          {
            name: 'classifier',
            ...chain([dropout(context.dropout ?? c.seq_classif_dropout), dense('classifier', c.dim, context.outputs)]),
          },
        ],
      },
      context,
    ),
);
