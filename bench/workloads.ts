import { batchInputs } from '../datasets/batches.js';
import { nllLoss, weightPerToken } from '../domains/language/training.js';
import type { Compute } from '../kernels/engine.js';
import { crossEntropy } from '../kernels/graph/functions.js';
import { buildClassifier } from '../models/classifiers/zoo.js';
import { LoadedModel } from '../models/language/loaded-model.js';
import { buildLanguageModel, type LanguageModel } from '../models/language/model.js';
import { languageSchemas } from '../models/language/options.js';
import { Trainer } from '../models/language/trainer.js';
import { initialWeights, Pass } from '../models/nn/layer.js';
import { createOptimizer, type OptimizerOptions } from '../models/training/optimizers.js';
import { range } from '../shared/math.js';
import { SeededRandom } from '../shared/random/seeded.js';
import { countElements, float32, type HostTensor, int32, type Tensors } from '../shared/tensor/tensor.js';

export const LR = 0.01;

/** One training step, on the same batch each time. */
export interface Workload {
  /** The starting weights, named as in PyTorch or `transformers`. */
  readonly weights: Tensors;
  /** For a language model, `y` is `x` shifted by one token. */
  readonly x: HostTensor;
  readonly y: HostTensor;
  /** Loads the starting weights. `read` waits for all queued steps. */
  start(compute: Compute): Promise<{ step(): Promise<unknown>; read(): Promise<Tensors> }>;
}

function classifierWorkload(name: 'mlp' | 'lenet', shape: number[], batch: number, momentum: number): Workload {
  const random = new SeededRandom(name);
  const model = buildClassifier({ name }, { kind: 'image', shape, classes: range(10).map(String) });
  const weights = initialWeights(model.tensors, random);
  const x = float32(
    new Float32Array(batch * countElements(shape)).map(() => random.uniform()),
    [batch, ...shape],
  );
  const y = int32(range(batch).map(() => random.below(10)));
  const start = async (compute: Compute) => {
    const optimizer = createOptimizer({ name: 'sgd', lr: LR, momentum }, model.tensors);
    const workspace = await compute.load({ ...weights, ...optimizer.state });
    const step = workspace.step(batchInputs({ shape }), (inputs, trace) =>
      optimizer.minimize(crossEntropy(model.forward(inputs.x, new Pass(trace)), inputs.y).mean()),
    );
    return { step: () => step({ x, y }), read: () => workspace.read(Object.keys(weights)) };
  };
  return { weights, x, y, start };
}

/** Random tokens, through the trainer that jobs use. */
export function languageWorkload(
  model: LanguageModel,
  weights: Tensors,
  [rows, time]: number[],
  optimizer: OptimizerOptions,
): Workload {
  const random = new SeededRandom('tokens');
  const texts = range(rows).map(() => range(time + 1).map(() => random.below(model.decoder.architecture.vocabulary)));
  const examples = weightPerToken(texts.map(([first, ...answer]) => ({ prompt: [first], answer })));
  const [x, y] = [0, 1].map((from) =>
    int32(
      texts.flatMap((text) => text.slice(from, from + time)),
      [rows, time],
    ),
  );
  const start = async (compute: Compute) => {
    const loaded = await LoadedModel.load(compute, model, weights);
    const trainer = await Trainer.create(loaded, { optimizer, computeLoss: nllLoss });
    return { step: () => trainer.update(examples), read: () => trainer.weights() };
  };
  return { weights, x, y, start };
}

function gptWorkload(momentum: number): Workload {
  const model = buildLanguageModel(languageSchemas[0].parse({ name: 'gpt', context: 64 }));
  const weights = initialWeights(model.tensors, new SeededRandom('gpt'));
  return languageWorkload(model, weights, [16, 64], { name: 'sgd', lr: LR, momentum });
}

/**
 * An MLP of 784-200-200-10 at batch 32; LeNet at batch 64; and a GPT-2 with 4 layers, width 128 and 4 heads, on 16
 * sequences of 64 bytes. All train with SGD.
 */
export const workloads = {
  mlp: (momentum = 0) => classifierWorkload('mlp', [784], 32, momentum),
  lenet: (momentum = 0) => classifierWorkload('lenet', [1, 28, 28], 64, momentum),
  gpt: (momentum = 0) => gptWorkload(momentum),
};
