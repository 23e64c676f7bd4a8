import * as z from 'zod';
import { klDivergence } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { Pass } from '../../models/layer.js';
import { number, tensors } from '../../shared/fields.js';
import { float32, int32, type Tensors } from '../../shared/tensor.js';
import { averageOf, FeatureSharing, type PersonalNetwork, ramp } from '../common/feature-sharing.js';
import { asPrivate } from '../common/personal.js';
import { descend, drawRows, mapRows, normalNoise, rowsOf } from '../common/steps.js';
import { seededWeights } from '../common/training.js';
import { type Client, defineMethod, type Method, task } from '../contract.js';
import { createGan, NOISE } from './gan.js';

interface Kept extends PersonalNetwork {
  discriminator: Tensors;
}

const steps = z.int().min(0);
const size = z.int().min(1).max(65536);
const rate = z.number().positive().max(1e6);

/** The clients' models are asked about this many draws once, so that the server holds one upload at a time. */
const LESSONS = 2048;

/** Wu et al., "FedCG: Leverage Conditional GAN for Protecting Privacy and Maintaining Competitive Performance", 2022. */
export default defineMethod({
  name: 'fedcg',
  version: 1,
  summary: 'Clients keep their extractors, and share a conditional GAN of their features.',
  options: z.strictObject({
    align: z.number().min(0).max(1e6).default(1),
    gan: z
      .strictObject({
        hidden: size.optional(),
        steps: steps.default(100),
        batchSize: size.default(64),
        lr: rate.default(3e-4),
      })
      .prefault({}),
    distillation: z
      .strictObject({ steps: steps.default(2000), batchSize: size.default(16), lr: rate.default(3e-4) })
      .prefault({}),
  }),
  mixesModels: true,

  create(setup): Method<{ generator: Tensors; classifier: Tensors }, Kept> {
    const { job, options } = setup;
    const sharing = new FeatureSharing(setup);
    const gan = createGan(sharing.width, sharing.classes, options.gan.hidden ?? sharing.width);
    const models = { generator: tensors(gan.generator.tensors), classifier: tensors(sharing.head.tensors) };

    const train = task({
      name: 'train',
      release: 'each',
      request: models,
      reply: { ...models, loss: number() },
      async run({ generator, classifier }, client: Client<Kept>) {
        const { compute, random, data } = client;
        const draws = {
          noise: normalNoise([sharing.poolLabels.shape[0], NOISE], random.fork('pool')),
          labels: sharing.poolLabels,
        };
        const { pool } = await mapRows(compute, generator, draws, ({ noise, labels }, pass) => ({
          pool: gan.generate(noise, labels, pass),
        }));
        const { network, loss } = await sharing.train(client, classifier, {
          pool,
          align: options.align * ramp(client.round, job.rounds),
        });

        const real = {
          features: await sharing.features(compute, network, data.train),
          labels: int32(data.train.labels),
        };
        const discriminator = client.state?.discriminator ?? asPrivate(seededWeights(job, gan.discriminator));
        const pair = await gan.train(
          compute,
          { ...generator, ...discriminator },
          real,
          options.gan,
          random.fork('gan'),
        );
        return {
          reply: { generator: gan.generatorOf(pair), classifier: sharing.classifierOf(network.weights), loss },
          weight: data.train.size,
          state: { ...network, discriminator: gan.discriminatorOf(pair) },
        };
      },
    });

    return {
      tasks: [train, sharing.evaluation.task],
      initial: () => ({ generator: seededWeights(job, gan.generator), classifier: seededWeights(job, sharing.head) }),

      async round(state, federation) {
        const { compute, random } = federation;
        const uploads = await federation.collect(train, state);
        const draws = {
          noise: normalNoise([LESSONS, NOISE], random),
          labels: int32(drawRows(sharing.classes, LESSONS, random)),
        };
        const classify = ({ noise, labels }: Record<keyof typeof draws, Tensor>, pass: Pass) => ({
          logits: sharing.head.forward(gan.generate(noise, labels, pass), pass),
        });

        // The average of the uploads is the student's start, and the average of their logits is its teacher.
        const { logits, loss, ...weights } = await averageOf(uploads, async ({ values }) => {
          const own = { ...values.generator, ...values.classifier };
          return { ...own, ...(await mapRows(compute, own, draws, classify)), loss: float32([values.loss]) };
        });
        federation.report({ trainLoss: loss.data[0] });
        const merged = await descend(compute, {
          ...options.distillation,
          weights,
          random,
          batch: (stream) => rowsOf({ ...draws, logits }, drawRows(LESSONS, options.distillation.batchSize, stream)),
          loss: (batch, _seed, trace) => klDivergence(batch.logits, classify(batch, new Pass(trace)).logits).mean(),
        });
        return { generator: gan.generatorOf(merged), classifier: sharing.classifierOf(merged) };
      },

      evaluate: (_, federation) => sharing.evaluation.report(federation, {}),
      personalModel: (kept) => kept,
    };
  },
});
