import { type Compute, concat, leakyRelu, normal, oneHot, softplus, type Tensor } from '../../../kernels/index.js';
import {
  createOptimizer,
  mlp,
  nextSeed,
  Pass,
  sampleRowIndices,
  selectRows,
  sequential,
} from '../../../models/index.js';
import { type HostTensor, pickBy, type SeededRandom, type Tensors } from '../../index.js';

export const NOISE_WIDTH = 100;

/** A conditional GAN over features. Two small MLPs stand in for FedCG's convolutional pair, so that tables work too. */
export function createGan(width: number, classes: number, hidden: number) {
  const conditionalMlp = (inputs: number, outputs: number) =>
    mlp(inputs + classes, hidden, outputs, { activation: (x) => leakyRelu(x, 0.2) });
  const generator = sequential({ generator: conditionalMlp(NOISE_WIDTH, width), bound: (x) => x.tanh() });
  const discriminator = sequential({ discriminator: conditionalMlp(width, 1) });
  // The one-hot label is scaled to the norm of the vector beside it, so that neither network can overlook the class.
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
    pickGenerator: weightsPicker(generator),
    pickDiscriminator: weightsPicker(discriminator),
  };
}
