// ResNet (He et al., 2016), under timm's names and under transformers'.
import * as z from 'zod';
import { maxPool2d } from '../../kernels/graph/convolution.js';
import { range } from '../../shared/math.js';
import { SettingError } from '../../shared/settings.js';
import { only, size } from '../language/config-keys.js';
import type { Layer } from '../nn/layer.js';
import { batchNorm, conv2d, dropout, linear, relu } from '../nn/layers.js';
import { chain, mergeParameterSpecs, type Stage } from '../nn/stages.js';
import { defineFamily, dropoutRate, named, stateless, unused } from './family.js';
import { expandToChannels, prepareImages, readImageProcessor } from './image-preprocessing.js';
import type { ImagePreprocessing } from './network.js';

/** The modules of a convolution and of the BatchNorm after it. */
type ConvNames = readonly [convolution: string, norm: string];

interface ResNetLayout {
  readonly stem: string;
  readonly stemConv: ConvNames;
  readonly pooling: string;
  block(stage: number, index: number): string;
  conv(block: string, index: number): ConvNames;
  shortcut(block: string): ConvNames;
}

interface ConvShape {
  readonly outputs: number;
  readonly size: number;
  readonly stride?: number;
  readonly groups?: number;
}

interface ResNetSettings {
  readonly layout: ResNetLayout;
  readonly stemWidth: number;
  /** For each stage, its number of blocks, the channels that they give, and the stride of the first. */
  readonly stages: readonly { readonly depth: number; readonly width: number; readonly stride: number }[];
  /** The convolutions of a block's residual branch. */
  describeBranch(width: number, stride: number): ConvShape[];
}

const BOTTLENECK_EXPANSION = 4;

const basicBranch = (outputs: number, stride: number): ConvShape[] => [
  { outputs, size: 3, stride },
  { outputs, size: 3 },
];

const convNorm = ([conv, norm]: ConvNames, inputs: number, { outputs, size, stride, groups }: ConvShape): Layer =>
  chain([
    named(
      conv,
      conv2d(inputs, outputs, size, { stride, groups, padding: (size - 1) / 2, bias: false, fastMath: true }),
    ),
    named(norm, batchNorm(outputs)),
  ]);

function residualBlock(name: string, layout: ResNetLayout, inputs: number, convs: readonly ConvShape[]): Stage {
  const { outputs } = convs[convs.length - 1];
  const stride = Math.max(...convs.map((conv) => conv.stride ?? 1));
  const branch = chain(
    convs.flatMap((conv, i) => [
      ...(i > 0 ? [stateless(relu)] : []),
      convNorm(layout.conv(name, i), convs[i - 1]?.outputs ?? inputs, conv),
    ]),
  );
  const keepsShape = inputs === outputs && stride === 1;
  const shortcut = keepsShape ? chain([]) : convNorm(layout.shortcut(name), inputs, { outputs, size: 1, stride });
  return {
    name,
    tensors: mergeParameterSpecs([branch, shortcut]),
    forward: (x, pass) => branch.forward(x, pass).add(shortcut.forward(x, pass)).relu(),
  };
}

function buildBackbone(settings: ResNetSettings, preprocessing: ImagePreprocessing): Stage[] {
  const { layout, stemWidth, stages, describeBranch } = settings;
  const stem = chain([
    prepareImages(preprocessing),
    convNorm(layout.stemConv, preprocessing.channels, { outputs: stemWidth, size: 7, stride: 2 }),
    // ReLU and a maximum commute, and after pooling there is a quarter as much to do.
    stateless((x) => maxPool2d(x, 3, { stride: 2, padding: 1 }).relu()),
  ]);
  const blocks = stages.flatMap(({ depth, width, stride }, stage) =>
    range(depth).map((index) => {
      const inputs = index > 0 ? width : (stages[stage - 1]?.width ?? stemWidth);
      return residualBlock(layout.block(stage, index), layout, inputs, describeBranch(width, index > 0 ? 1 : stride));
    }),
  );
  return [
    { name: layout.stem, ...stem },
    ...blocks,
    { name: layout.pooling, ...stateless((x) => x.mean({ axis: [2, 3] })) },
  ];
}

const convLayerNames = (module: string): ConvNames => [`${module}.convolution`, `${module}.normalization`];

const TRANSFORMERS_LAYOUT: ResNetLayout = {
  stem: 'resnet.embedder',
  stemConv: convLayerNames('resnet.embedder.embedder'),
  pooling: 'resnet.pooler',
  block: (stage, index) => `resnet.encoder.stages.${stage}.layers.${index}`,
  conv: (block, index) => convLayerNames(`${block}.layer.${index}`),
  shortcut: (block) => convLayerNames(`${block}.shortcut`),
};

export const transformersResNet = defineFamily(
  z.object({
    num_channels: size.default(3),
    embedding_size: size.default(64),
    hidden_sizes: z.array(size).min(1).default([256, 512, 1024, 2048]),
    depths: z.array(size).default([3, 4, 6, 3]),
    layer_type: z.enum(['basic', 'bottleneck']).default('bottleneck'),
    hidden_act: only('relu'),
    downsample_in_first_stage: z.boolean().default(false),
    downsample_in_bottleneck: z.boolean().default(false),
    out_features: unused,
    out_indices: unused,
    stage_names: unused,
  }),
  (c, context) => {
    if (c.depths.length !== c.hidden_sizes.length)
      throw new SettingError(
        ['depths'],
        `it has ${c.depths.length} stages, and hidden_sizes ${c.hidden_sizes.length}.`,
      );
    const bottleneckBranch = (outputs: number, stride: number): ConvShape[] => {
      const inner = Math.floor(outputs / BOTTLENECK_EXPANSION);
      return [
        { outputs: inner, size: 1, stride: c.downsample_in_bottleneck ? stride : 1 },
        { outputs: inner, size: 3, stride: c.downsample_in_bottleneck ? 1 : stride },
        { outputs, size: 1 },
      ];
    };
    const settings = {
      layout: TRANSFORMERS_LAYOUT,
      stemWidth: c.embedding_size,
      stages: c.hidden_sizes.map((width, i) => ({
        width,
        depth: c.depths[i],
        stride: i > 0 || c.downsample_in_first_stage ? 2 : 1,
      })),
      describeBranch: c.layer_type === 'basic' ? basicBranch : bottleneckBranch,
    };
    const preprocessing = readImageProcessor(context, 'ConvNext', c.num_channels);
    const width = c.hidden_sizes[c.hidden_sizes.length - 1];
    return {
      library: 'transformers',
      className: 'ResNetForImageClassification',
      prefix: 'resnet.',
      width,
      preprocessing,
      loraTargets: [],
      backbone: buildBackbone(settings, preprocessing),
      head: [{ ...named('classifier.1', linear(width, context.outputs)), name: 'classifier' }],
    };
  },
);

const TIMM_LAYOUT: ResNetLayout = {
  stem: 'maxpool',
  stemConv: ['conv1', 'bn1'],
  pooling: 'global_pool',
  block: (stage, index) => `layer${stage + 1}.${index}`,
  conv: (block, index) => [`${block}.conv${index + 1}`, `${block}.bn${index + 1}`],
  shortcut: (block) => [`${block}.downsample.0`, `${block}.downsample.1`],
};

interface TimmArchitecture {
  readonly layers: readonly number[];
  /** Given for bottleneck blocks. Their middle convolution has `groups` groups, of `baseWidth` channels in the first stage. */
  readonly bottleneck?: { readonly groups: number; readonly baseWidth: number };
}

const withBottlenecks = (layers: number[], groups = 1, baseWidth = 64) => ({
  layers,
  bottleneck: { groups, baseWidth },
});

const TIMM_ARCHITECTURES: Record<string, TimmArchitecture> = {
  resnet18: { layers: [2, 2, 2, 2] },
  resnet34: { layers: [3, 4, 6, 3] },
  resnet26: withBottlenecks([2, 2, 2, 2]),
  resnet50: withBottlenecks([3, 4, 6, 3]),
  resnet101: withBottlenecks([3, 4, 23, 3]),
  resnet152: withBottlenecks([3, 8, 36, 3]),
  wide_resnet50_2: withBottlenecks([3, 4, 6, 3], 1, 128),
  wide_resnet101_2: withBottlenecks([3, 4, 23, 3], 1, 128),
  resnext50_32x4d: withBottlenecks([3, 4, 6, 3], 32, 4),
  resnext101_32x4d: withBottlenecks([3, 4, 23, 3], 32, 4),
  resnext101_32x8d: withBottlenecks([3, 4, 23, 3], 32, 8),
  resnext101_64x4d: withBottlenecks([3, 4, 23, 3], 64, 4),
};

export const TIMM_ARCHITECTURE_NAMES = Object.keys(TIMM_ARCHITECTURES);

const TIMM_STEM_WIDTH = 64;
const perStage = z.array(size).length(4);

export const timmResNet = defineFamily(
  z.object({
    architecture: z.enum(TIMM_ARCHITECTURE_NAMES),
    global_pool: only('avg'),
    model_args: z
      .strictObject({
        layers: perStage.optional(),
        channels: perStage.default([64, 128, 256, 512]),
        in_chans: size.default(3),
        drop_rate: dropoutRate.default(0),
        global_pool: only('avg'),
        num_classes: unused,
      })
      .prefault({}),
    // The rest of it describes the checkpoint, or a larger size for testing.
    pretrained_cfg: z.object({
      input_size: z.tuple([size, size, size]).refine(([, height, width]) => height === width, 'it must be square.'),
      interpolation: z.enum(['bilinear', 'bicubic']).default('bicubic'),
      crop_pct: z.number().positive().max(1).default(0.875),
      crop_mode: only('center'),
      mean: z.array(z.number()),
      std: z.array(z.number().positive()),
    }),
    num_classes: unused,
    num_features: unused,
    label_names: unused,
    label_descriptions: unused,
  }),
  ({ architecture, model_args: args, pretrained_cfg: input }, context) => {
    const { layers, bottleneck } = TIMM_ARCHITECTURES[architecture];
    const bottleneckBranch = (outputs: number, stride: number): ConvShape[] => {
      const { groups = 1, baseWidth = 64 } = bottleneck ?? {};
      const inner = Math.floor((outputs / BOTTLENECK_EXPANSION) * (baseWidth / 64)) * groups;
      return [
        { outputs: inner, size: 1 },
        { outputs: inner, size: 3, stride, groups },
        { outputs, size: 1 },
      ];
    };
    const stages = (args.layers ?? layers).map((depth, i) => ({
      depth,
      width: args.channels[i] * (bottleneck ? BOTTLENECK_EXPANSION : 1),
      stride: i > 0 ? 2 : 1,
    }));
    const describeBranch = bottleneck ? bottleneckBranch : basicBranch;
    const preprocessing: ImagePreprocessing = {
      kind: 'image',
      channels: args.in_chans,
      size: context.imageSize ?? input.input_size[1],
      cropFraction: input.crop_pct,
      interpolation: input.interpolation,
      mean: expandToChannels(input.mean, args.in_chans, ['pretrained_cfg', 'mean']),
      std: expandToChannels(input.std, args.in_chans, ['pretrained_cfg', 'std']),
    };
    const { width } = stages[stages.length - 1];
    const head = chain([dropout(context.dropout ?? args.drop_rate), named('fc', linear(width, context.outputs))]);
    return {
      library: 'timm',
      className: architecture,
      prefix: '',
      width,
      preprocessing,
      loraTargets: [],
      backbone: buildBackbone(
        { layout: TIMM_LAYOUT, stemWidth: TIMM_STEM_WIDTH, stages, describeBranch },
        preprocessing,
      ),
      head: [{ name: 'fc', ...head }],
    };
  },
);
