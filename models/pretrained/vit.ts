// ViT and DINOv2, as transformers' classes for image classification. The defaults are those of transformers.
import * as z from 'zod';
import { concat } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { only, size } from '../language/config-keys.js';
import { reciprocalLayerNorm } from '../language/transformer-layers.js';
import type { Layer } from '../nn/layer.js';
import { constantParameter, conv2d, dropout } from '../nn/layers.js';
import { resizeImages } from '../nn/resize.js';
import { chain } from '../nn/stages.js';
import { type BuildContext, defineFamily, dropoutRate, type EncoderParts, named, stateless, unused } from './family.js';
import { prepareImages, readImageProcessor } from './image-preprocessing.js';
import {
  activationSchema,
  type BlockLayout,
  dense,
  selectFirstToken,
  transformerBlock,
} from './transformer-encoder.js';

const sharedSchema = z.object({
  hidden_size: size.default(768),
  num_hidden_layers: size.default(12),
  num_attention_heads: size.default(12),
  hidden_act: activationSchema,
  hidden_dropout_prob: dropoutRate.default(0),
  attention_probs_dropout_prob: dropoutRate.default(0),
  layer_norm_eps: z.number().positive().default(1e-12),
  image_size: size.default(224),
  patch_size: size.default(16),
  num_channels: size.default(3),
  qkv_bias: z.boolean().default(true),
});

type VisionConfig = z.output<typeof sharedSchema>;

/** From images of side `imageSize` to [batch, 1 + patches, width], with the class token first. */
function patchEmbeddings(c: VisionConfig, imageSize: number): Layer {
  const { hidden_size: width, patch_size: patch, num_channels: channels } = c;
  if (imageSize % patch !== 0)
    throw inputError(`model.imageSize: ${imageSize} is not a multiple of the model's patches of ${patch} pixels.`);
  const side = imageSize / patch;
  const storedSide = Math.floor(c.image_size / patch);
  const projection = named('patch_embeddings.projection', conv2d(channels, width, patch));

  /** Positions that were learned for another size of image are interpolated. */
  function resizePositions(positions: Tensor): Tensor {
    if (side === storedSide) return positions;
    const grid = positions
      .slice(1, 1, 1 + storedSide ** 2)
      .transpose()
      .reshape([width, storedSide, storedSide]);
    const resized = resizeImages(grid, side, { interpolation: 'bicubic', antialias: false });
    return concat([positions.slice(1, 0, 1), resized.reshape([1, width, side ** 2]).transpose()], 1);
  }

  return {
    tensors: {
      cls_token: constantParameter([1, 1, width], 0, 'trainable'),
      position_embeddings: constantParameter([1, 1 + storedSide ** 2, width], 0, 'trainable'),
      ...projection.tensors,
    },
    forward(images, pass) {
      const [batch] = images.shape;
      // Patches do not overlap, so the convolution is one matrix product.
      const patches = images
        .reshape([batch, channels, side, patch, side, patch])
        .transpose([0, 2, 4, 1, 3, 5])
        .reshape([batch, side ** 2, -1]);
      const filters = pass.get(`${projection.name}.weight`).reshape([width, -1]);
      const tokens = patches.matmul(filters, { transposeB: true }).add(pass.get(`${projection.name}.bias`));
      const classToken = pass.get('cls_token').broadcastTo([batch, 1, width]);
      return concat([classToken, tokens], 1).add(resizePositions(pass.get('position_embeddings')));
    },
  };
}

interface VisionVariant extends Pick<EncoderParts, 'className' | 'prefix' | 'width'> {
  readonly processor: 'ViT' | 'Bit';
  readonly layout: BlockLayout;
  readonly inner: number;
  /** From [batch, 1 + patches, hidden size] to [batch, width]. */
  pool(states: Tensor): Tensor;
}

function buildVisionTransformer(c: VisionConfig, variant: VisionVariant, context: BuildContext): EncoderParts {
  const { className, prefix, width } = variant;
  const preprocessing = readImageProcessor(context, variant.processor, c.num_channels);
  const block = {
    layout: variant.layout,
    width: c.hidden_size,
    inner: variant.inner,
    heads: c.num_attention_heads,
    activation: c.hidden_act,
    epsilon: c.layer_norm_eps,
    normFirst: true,
    queryKeyValueBias: c.qkv_bias,
    dropout: {
      probabilities: c.attention_probs_dropout_prob,
      attention: c.hidden_dropout_prob,
      feedForward: c.hidden_dropout_prob,
    },
  };
  const embeddings = named(`${prefix}embeddings`, patchEmbeddings(c, preprocessing.size));
  return {
    library: 'transformers',
    className,
    prefix,
    width,
    preprocessing,
    loraTargets: ['query', 'value'],
    backbone: [
      {
        name: embeddings.name,
        ...chain([prepareImages(preprocessing), embeddings, dropout(context.dropout ?? c.hidden_dropout_prob)]),
      },
      ...range(c.num_hidden_layers).map((i) => transformerBlock(`${prefix}encoder.layer.${i}`, block, context)),
      named(`${prefix}layernorm`, reciprocalLayerNorm(c.hidden_size, c.layer_norm_eps)),
      { name: 'pooling', ...stateless(variant.pool) },
    ],
    head: [dense('classifier', width, context.outputs)],
  };
}

const ATTENTION_LAYOUT = {
  query: 'attention.attention.query',
  key: 'attention.attention.key',
  value: 'attention.attention.value',
  attentionOutput: 'attention.output.dense',
};

export const vit = defineFamily(
  sharedSchema.extend({
    intermediate_size: size.default(3072),
    encoder_stride: unused,
    pooler_act: unused,
    pooler_output_size: unused,
  }),
  (c, context) =>
    buildVisionTransformer(
      c,
      {
        className: 'ViTForImageClassification',
        prefix: 'vit.',
        processor: 'ViT',
        layout: {
          ...ATTENTION_LAYOUT,
          attentionNorm: 'layernorm_before',
          feedForwardInput: 'intermediate.dense',
          feedForwardOutput: 'output.dense',
          feedForwardNorm: 'layernorm_after',
        },
        inner: c.intermediate_size,
        width: c.hidden_size,
        pool: selectFirstToken,
      },
      context,
    ),
);

/** The class token, and beside it the mean of the patches. */
function poolClassAndPatches(states: Tensor): Tensor {
  const patches = states.slice(1, 1, states.shape[1] as number);
  return concat([selectFirstToken(states), patches.mean({ axis: 1 })], 1);
}

export const dinov2 = defineFamily(
  sharedSchema.extend({
    layer_norm_eps: z.number().positive().default(1e-6),
    patch_size: size.default(14),
    mlp_ratio: z.number().positive().default(4),
    use_swiglu_ffn: only(false),
    drop_path_rate: only(0),
    layerscale_value: unused,
    use_mask_token: unused,
    apply_layernorm: unused,
    reshape_hidden_states: unused,
    out_features: unused,
    out_indices: unused,
    stage_names: unused,
  }),
  (c, context) =>
    buildVisionTransformer(
      c,
      {
        className: 'Dinov2ForImageClassification',
        prefix: 'dinov2.',
        processor: 'Bit',
        layout: {
          ...ATTENTION_LAYOUT,
          attentionNorm: 'norm1',
          attentionScale: 'layer_scale1',
          feedForwardInput: 'mlp.fc1',
          feedForwardOutput: 'mlp.fc2',
          feedForwardNorm: 'norm2',
          feedForwardScale: 'layer_scale2',
        },
        inner: Math.floor(c.hidden_size * c.mlp_ratio),
        width: 2 * c.hidden_size,
        pool: poolClassAndPatches,
      },
      context,
    ),
);
