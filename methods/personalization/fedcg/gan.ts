import type { Compute } from '../../../kernels/engine.js';
import { concat, leakyRelu, normal, oneHot, softplus } from '../../../kernels/graph/functions.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import { Pass, sequential } from '../../../models/nn/layer.js';
import { linear } from '../../../models/nn/layers.js';
import { sampleRowIndices } from '../../../models/training/fit.js';
import { nextSeed } from '../../../models/training/learner.js';
import { selectRows } from '../../../models/training/map-batches.js';
import { createOptimizer } from '../../../models/training/optimizers.js';
import { pickBy } from '../../../shared/objects.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import type { HostTensor, Tensors } from '../../../shared/tensor/tensor.js';

export const NOISE_WIDTH = 100;

/** A conditional GAN over features. Two small MLPs stand in for FedCG's convolutional pair, so that tables work too. */
export function createGan(width: number, classes: number, hidden: number) {
  const mlp = (inputs: number, outputs: number) =>
    sequential({
      fc1: linear(inputs + classes, hidden),
      activation: (x) => leakyRelu(x, 0.2),
      fc2: linear(hidden, outputs),
    });
  const generator = sequential({ generator: mlp(NOISE_WIDTH, width), bound: (x) => x.tanh() });
  const discriminator = sequential({ discriminator: mlp(width, 1) });
  // A one-hot label as long as the vector beside it, so that neither network can overlook the class.
  const concatLabels = (x: Tensor, labels: Tensor, size: number) =>
    concat([x, oneHot(labels, classes).mul(Math.sqrt(size))], 1);
  const generate = (noise: Tensor, labels: Tensor, pass: Pass) =>
    generator.forward(concatLabels(noise, labels, NOISE_WIDTH), pass);

  /** Trains both networks against each other, with the non-saturating loss. */
  async function train(
    compute: Compute,
    weights: Tensors,
    real: Record<'features' | 'labels', HostTensor>,
    { steps, batchSize, lr }: { steps: number; batchSize: number; lr: number },
    random: SeededRandom,
  ): Promise<Tensors> {
    const [generatorOptimizer, discriminatorOptimizer] = [generator, discriminator].map(({ tensors }) =>
      createOptimizer({ name: 'adam', lr, betas: [0.5, 0.999] }, tensors),
    );
    const workspace = await compute.load({ ...weights, ...generatorOptimizer.state, ...discriminatorOptimizer.state });
    const nextBatch = () => ({
      ...selectRows(real, sampleRowIndices(real.labels.shape[0], batchSize, random)),
      seed: nextSeed(random),
    });
    const step = workspace.step(nextBatch(), ({ features, labels, seed }, trace) => {
      const pass = new Pass(trace);
      const discriminate = (x: Tensor) => discriminator.forward(concatLabels(x, labels, width), pass);
      const fake = generate(normal([batchSize, NOISE_WIDTH], seed), labels, pass);
      discriminatorOptimizer.minimize(
        softplus(discriminate(features).neg())
          .add(softplus(discriminate(fake)))
          .mean(),
      );
      generatorOptimizer.minimize(softplus(discriminate(fake).neg()).mean());
    });
    for (let i = 0; i < steps; i++) await step(nextBatch());
    return workspace.read(Object.keys(weights));
  }

  const weightsPicker = (network: typeof generator) => (weights: Tensors) =>
    pickBy(weights, (_, name) => name in network.tensors);
  return {
    generator,
    discriminator,
    generate,
    train,
    generatorOf: weightsPicker(generator),
    discriminatorOf: weightsPicker(discriminator),
  };
}
