// The networks of pretrained encoders against transformers and timm in float64.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { ensureTorchPython, quietEnvironment } from '../../bench/python.js';
import { buildPretrainedNetwork } from '../../models/pretrained/build-network.js';
import { packagePath } from '../../shared/node/files.js';
import { mapValues, selectByPrefix } from '../../shared/objects.js';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { expectLayerLikePyTorch } from '../models/onnx-oracle.js';
import { fastBackends } from '../support/engines.js';
import { scratch } from '../support/files.js';

const small = [
  ...['bert', 'sentence', 'roberta', 'distilbert', 'vit', 'dinov2'],
  ...['resnet-basic', 'resnet-bottleneck', 'timm-basic', 'timm-bottleneck'],
];
const real = ['sentence-transformers/all-MiniLM-L6-v2', 'timm/resnet18.a1_in1k', 'facebook/dinov2-small'];
const names = process.env.CI ? small : [...small, ...real];
const onGpu = process.env.CI ? ['sentence', 'dinov2', 'resnet-basic'] : names;
const folder = scratch();

beforeAll(() => {
  const script = packagePath('test', 'slow', 'encoder_networks_oracle.py');
  const python = ensureTorchPython(['transformers', 'timm']);
  execFileSync(python, ['-B', script, folder, ...names], { stdio: 'pipe', env: quietEnvironment() });
});

function readConfigs(name) {
  const read = (file) => {
    const path = join(folder, name, file);
    return existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : undefined;
  };
  const modules = read('modules.json');
  return {
    config: read('config.json'),
    preprocessor: read('preprocessor_config.json'),
    sentenceTransformers: modules && { modules, pooling: read('1_Pooling/config.json') },
  };
}

test.each(fastBackends.flatMap((backend) => (backend === 'cpu' ? names : onGpu).map((name) => [name, backend])))(
  '%s has the outputs and gradients of its library on %s',
  async (name, backend) => {
    const { tensors } = decodeSafetensors(readFileSync(join(folder, name, 'expected.safetensors')));
    const imageSize = name.startsWith('timm/') ? tensors.x.shape[2] : undefined;
    const network = buildPretrainedNetwork(readConfigs(name), { outputs: 3, imageSize }, name);
    const state = selectByPrefix('state/', tensors);
    // DINOv2's mask token serves only its pretraining.
    expect(Object.keys(network.tensors).sort()).toEqual(
      Object.keys(state)
        .filter((tensor) => !tensor.endsWith('.mask_token'))
        .sort(),
    );
    const weights = mapValues(network.tensors, (_, tensor) => state[tensor]);
    const gaps = await expectLayerLikePyTorch(backend, network, weights, tensors, 1e-3);
    console.log(`${name} on ${backend}: ${JSON.stringify(mapValues(gaps, (gap) => gap.toExponential(0)))}`);
  },
);
