// What needs no PyTorch. test/slow/encoder-networks.test.ts compares the networks with transformers and timm.
import { describe, expect, test } from 'vitest';
import { withGradients } from '../../kernels/conformance/case.js';
import { checkCase } from '../../kernels/conformance/check-case.js';
import { conv2d } from '../../kernels/graph/convolution.js';
import { symbolic } from '../../kernels/graph/shape.js';
import { Pass, seededInitialWeights } from '../../models/nn/layer.js';
import { buildPretrainedNetwork } from '../../models/pretrained/build-network.js';
import { int32 } from '../../shared/tensor/tensor.js';
import { conformanceBackendOf, engineOf } from '../support/engines.js';
import { expectClose } from '../support/tensors.js';

const BERT = {
  model_type: 'bert',
  vocab_size: 20,
  hidden_size: 8,
  num_hidden_layers: 1,
  num_attention_heads: 2,
  intermediate_size: 8,
  max_position_embeddings: 8,
};
const TIMM = { architecture: 'resnet18', pretrained_cfg: { input_size: [3, 224, 224], mean: [0.5], std: [0.5] } };
const listModules = (...types) => types.map((type) => ({ type: `sentence_transformers.models.${type}` }));

const build = (configs, options) => buildPretrainedNetwork(configs, { outputs: 2, ...options }, 'it');

test.each([
  [{ config: { ...BERT, window: 4 } }, 'its config.json sets "window", which Covey does not know'],
  [{ config: { ...BERT, position_embedding_type: 'relative_key' } }, 'in its config.json, position_embedding_type'],
  [{ config: { ...BERT, is_decoder: true } }, 'in its config.json, is_decoder'],
  [{ config: { ...BERT, num_attention_heads: 3 } }, 'a width of 8 cannot be shared among 3 heads'],
  [{ config: { model_type: 'mpnet' } }, 'its architecture is "mpnet", and Covey has bert, '],
  [{ config: { ...TIMM, architecture: 'resnet18d' } }, 'its architecture is "resnet18d"'],
  [{ config: { ...TIMM, model_args: { stem_type: 'deep' } } }, 'model_args.stem_type: unknown key'],
  [{ config: { model_type: 'vit' } }, 'preprocessor_config.json: it is missing'],
  [{ config: { model_type: 'vit' }, preprocessor: { do_flip_channel_order: true } }, 'do_flip_channel_order: unknown'],
  [{ config: { model_type: 'dinov2', use_swiglu_ffn: true }, preprocessor: {} }, 'use_swiglu_ffn'],
  [
    { config: BERT, sentenceTransformers: { modules: listModules('Transformer', 'Pooling', 'Dense'), pooling: {} } },
    'it lists Transformer, Pooling, Dense',
  ],
])('a setting that Covey does not implement is refused (%#)', (configs, message) => {
  expect(() => build(configs)).toThrow(message);
});

test('a photograph is cropped as the checkpoint says', () => {
  const preprocessor = { size: { shortest_edge: 256 }, crop_size: { height: 224, width: 224 } };
  const { preprocessing } = build({ config: { model_type: 'dinov2' }, preprocessor });
  expect(preprocessing).toMatchObject({ size: 224, cropFraction: 0.875, interpolation: 'bicubic' });
});

describe('LoRA', () => {
  const lora = { rank: 2, alpha: 4 };

  test("goes on PEFT's default layers", () => {
    expect(build({ config: BERT }, { lora }).loraModules).toEqual(
      ['query', 'value'].map((name) => `bert.encoder.layer.0.attention.self.${name}`),
    );
  });

  test('is refused for a ResNet', () => {
    expect(() => build({ config: TIMM }, { lora })).toThrow('has no linear layers to adapt');
  });
});

test("padding leaves a text's features as they are, under every pooling", async () => {
  const pooling = { pooling_mode: ['cls', 'max', 'mean', 'mean_sqrt_len_tokens'] };
  const { backbone } = build({
    config: BERT,
    sentenceTransformers: { modules: listModules('Transformer', 'Pooling'), pooling },
  });
  await (await engineOf('cpu')).scope(async (compute) => {
    const workspace = await compute.load(seededInitialWeights({ seed: 1 }, backbone));
    const step = workspace.step({ x: { dtype: 'int32', shape: [1, symbolic('time')] } }, ({ x }, trace) => ({
      features: backbone.forward(x, new Pass(trace)),
    }));
    expectClose(await step({ x: int32([3, 0, 7, -1, -1], [1, 5]) }), await step({ x: int32([3, 0, 7], [1, 3]) }), 1e-6);
  });
});

test("Winograd's convolution has the reference's values and gradients, where tiles reach past both edges", async () => {
  const testCase = withGradients({ x: [symbolic('n'), 16, 6, 9], w: [17, 16, 3, 3] }, ({ x, w }) =>
    conv2d(x, w, { padding: 1, fastMath: true }),
  );
  expect(
    await checkCase(await conformanceBackendOf('cpu'), { ...testCase, sizes: [{ n: 3 }, { n: 1 }] }),
  ).toBeUndefined();
});
