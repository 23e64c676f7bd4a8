import { batchInputs } from '../datasets/batches.js';
import type { Compute } from '../kernels/engine.js';
import { crossEntropy } from '../kernels/graph/functions.js';
import type { TransformersConfig } from '../models/language/architecture.js';
import { initialWeights, Pass, trainable } from '../models/nn/layer.js';
import { buildPretrainedNetwork } from '../models/pretrained/build-network.js';
import type { EncoderConfigs } from '../models/pretrained/network.js';
import { createOptimizer } from '../models/training/optimizers.js';
import { range } from '../shared/math.js';
import { SeededRandom } from '../shared/random/seeded.js';
import { countElements, float32, int32 } from '../shared/tensor/tensor.js';
import type { Workload } from './workloads.js';

const BATCH_SIZE = 16;
export const CLASSES = 10;
/** Large enough that MiniLM's update stands well above the rounding of its weights. */
export const ENCODER_LR = 0.1;

/** `draw` gives one value of an example. */
function encoderWorkload(configs: EncoderConfigs, shape: number[], draw: (random: SeededRandom) => number) {
  const random = new SeededRandom('encoder');
  const network = buildPretrainedNetwork(configs, { outputs: CLASSES, dropout: 0 }, 'the benchmark');
  const weights = initialWeights(network.tensors, random);
  const values = Float32Array.from({ length: BATCH_SIZE * countElements(shape) }, () => draw(random));
  const x = float32(values, [BATCH_SIZE, ...shape]);
  const y = int32(range(BATCH_SIZE).map(() => random.below(CLASSES)));
  const start = async (compute: Compute) => {
    const optimizer = createOptimizer({ name: 'sgd', lr: ENCODER_LR, momentum: 0 }, network.tensors);
    const workspace = await compute.load({ ...weights, ...optimizer.state });
    const step = workspace.step(batchInputs({ shape }), (inputs, trace) => {
      const logits = network.forward(inputs.x, new Pass(trace, trace.constant(0, 'int32')));
      optimizer.minimize(crossEntropy(logits, inputs.y).mean());
    });
    return { step: () => step({ x, y }), read: () => workspace.read(Object.keys(trainable(network.tensors))) };
  };
  return { weights, x, y, start, config: configs.config };
}

const RESNET_18 = {
  config: {
    architecture: 'resnet18',
    pretrained_cfg: { input_size: [3, 224, 224], mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] },
  },
};

/** That of sentence-transformers/all-MiniLM-L6-v2. */
const MINILM = {
  config: {
    model_type: 'bert',
    vocab_size: 30522,
    hidden_size: 384,
    intermediate_size: 1536,
    num_attention_heads: 12,
    num_hidden_layers: 6,
  },
  sentenceTransformers: { modules: ['Transformer', 'Pooling', 'Normalize'].map((type) => ({ type })), pooling: {} },
};

/**
 * Every weight trains, with SGD and without dropout, from random values: ResNet-18 on 16 images of 224 x 224, and MiniLM
 * on 16 texts of 64 tokens.
 */
export const encoderWorkloads: Record<string, () => Workload & { config: TransformersConfig }> = {
  resnet18: () => encoderWorkload(RESNET_18, [3, 224, 224], (random) => random.uniform()),
  minilm: () => encoderWorkload(MINILM, [64], (random) => random.below(MINILM.config.vocab_size)),
};
