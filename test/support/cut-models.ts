// Small pretrained and imported models, and runs of the methods that cut a model in two.

import { seededInitialWeights } from '../../models/nn/layer.js';
import { buildPretrainedNetwork } from '../../models/pretrained/build-network.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { encodeSafetensors } from '../../shared/tensor/safetensors.js';
import { serveInMemory } from './federation.js';
import { scratch } from './files.js';
import { brief, finish } from './methods.js';

export const onnxFixture = (name) => packagePath('test', 'fixtures', 'onnx', `${name}.onnx`);

/** Convolution 0, BatchNorm 1, ReLU 2, pooling 3, the same again as 4 to 7, Flatten 8 and Linear 9. */
export const importedCnn = (cut) => ({ name: 'onnx', from: onnxFixture('cnn'), cut });

/** A checkpoint's folder, with random weights that no job's seed gives. */
function saveCheckpoint(config) {
  const preprocessor = { size: 16 };
  const network = buildPretrainedNetwork({ config, preprocessor }, { outputs: 1 }, 'a test');
  const weights = seededInitialWeights({ seed: 777 }, network.backbone);
  const from = scratch({
    'config.json': JSON.stringify(config),
    'preprocessor_config.json': JSON.stringify(preprocessor),
    'model.safetensors': encodeSafetensors(weights),
  });
  return { weights, model: (options) => ({ name: 'encoder', from, ...options }) };
}

export const saveResNet = () =>
  saveCheckpoint({
    model_type: 'resnet',
    layer_type: 'basic',
    embedding_size: 4,
    hidden_sizes: [4, 8],
    depths: [1, 1],
  });

export const saveVit = () =>
  saveCheckpoint({
    model_type: 'vit',
    hidden_size: 12,
    num_hidden_layers: 1,
    num_attention_heads: 2,
    intermediate_size: 8,
    image_size: 16,
    patch_size: 8,
  });

/** Noisy images of 8 x 8, in which the class says which two rows are bright. */
const stripes = (count, key) => ({
  kind: 'image',
  source: 'stripes',
  shape: [1, 8, 8],
  labels: range(count).map((row) => String(row % 3)),
  write(row, target, offset) {
    const random = new SeededRandom(key, row);
    for (const pixel of range(64))
      target[offset + pixel] = 0.2 * random.uniform() + (Math.floor(pixel / 16) === row % 3 ? 0.8 : 0);
  },
});

/** Two clients through the real protocol. With `groupModel`, the second has that model. */
export async function runCutMethod(method, model, { backend = 'cpu', groupModel, ...job } = {}) {
  const groups = groupModel && [
    { name: 'a', count: 1 },
    { name: 'b', count: 1, model: groupModel },
  ];
  const server = await serveInMemory(
    {
      rounds: 2,
      method: { name: method, ...brief[method] },
      model,
      clients: { count: 2, quorum: 2, groups },
      train: { batchSize: 6, optimizer: { name: 'sgd', lr: 0.05 } },
      ...job,
    },
    { backend },
  );
  const describeClient = (id) => [
    id,
    { group: groups && id, data: { train: stripes(18, id), test: stripes(9, 'test') } },
  ];
  return finish(server, Object.fromEntries(['a', 'b'].map(describeClient)));
}
