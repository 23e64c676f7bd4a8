import * as z from 'zod';
import { klDivergence, type Tensor } from '../../../kernels/index.js';
import {
  fitWithAdam,
  mapRows,
  normalNoise,
  Pass,
  sampleRowIndices,
  seededInitialWeights,
  selectRows,
} from '../../../models/index.js';
import {
  type Client,
  defineMethod,
  float32,
  int32,
  labelSkewOptions,
  type Method,
  markPrivate,
  number,
  requireLastRound,
  type Tensors,
  task,
  tensors,
} from '../../index.js';
import { averageUploads, ClassifierSharing, type PersonalNetwork, rampUpWeight } from '../classifier-sharing.js';
import { createGan, NOISE_WIDTH } from './gan.js';

interface FedCgClientState extends PersonalNetwork {
  discriminator: Tensors;
}

const steps = z.int().min(0);
const size = z.int().min(1).max(65536);
const rate = z.number().positive().max(1e6);

/** Each upload is run once on this many fixed draws, so that the server holds only one upload in memory at a time. */
const DISTILLATION_SAMPLES = 2048;

/** Wu et al., "FedCG: Leverage Conditional GAN for Protecting Privacy and Maintaining Competitive Performance", 2022. */
export default defineMethod({
  name: 'fedcg',
  version: 1,
  summary: 'Clients keep their extractors, and share a conditional GAN of their features.',
  options: labelSkewOptions.extend({
    /** The weight of pulling real features toward generated ones. It ramps up from 0 over the run. */
    align: z.number().min(0).max(1e6).default(1),
    /** A client's GAN training in each round. `hidden` defaults to the feature width. */
    gan: z
      .strictObject({
        hidden: size.optional(),
        steps: steps.default(100),
        batchSize: size.default(64),
        lr: rate.default(3e-4),
      })
      .prefault({}),
    /** The server's training of the merged generator and classifier in each round. */
    distillation: z
      .strictObject({ steps: steps.default(2000), batchSize: size.default(16), lr: rate.default(3e-4) })
      .prefault({}),
  }),
  mixesModels: true,

  create(setup): Method<{ generator: Tensors; classifier: Tensors }, FedCgClientState> {
    const { job, options } = setup;
    requireLastRound(job, "FedCG's alignment");
    const sharing = new ClassifierSharing(setup);
    const gan = createGan(sharing.width, sharing.classes, options.gan.hidden ?? sharing.width);
    const modelFields = { generator: tensors(gan.generator.tensors), classifier: tensors(sharing.head.tensors) };

    const train = task({
      name: 'train',
      weightedByRows: true,
      release: 'each',
      request: { ...modelFields, ...sharing.startFields } as typeof modelFields,
      reply: { ...modelFields, loss: number() },
      async run({ generator, ...shared }, client: Client<FedCgClientState>) {
        const { compute, random, data } = client;
        const generatorInputs = {
          noise: normalNoise([sharing.poolLabels.shape[0], NOISE_WIDTH], random.fork('pool')),
          labels: sharing.poolLabels,
        };
        const { pool } = await mapRows(compute, generator, generatorInputs, ({ noise, labels }, pass) => ({
          pool: gan.generate(noise, labels, pass),
        }));
        const { network, loss } = await sharing.train(client, shared, {
          pool,
          align: options.align * rampUpWeight(client.round, job.rounds),
        });

        const real = {
          features: await sharing.extractFeatures(compute, network, data.train, client.model),
          labels: int32(data.train.labels),
        };
        const discriminator = client.state?.discriminator ?? markPrivate(seededInitialWeights(job, gan.discriminator));
        const ganWeights = await gan.train(
          compute,
          { ...generator, ...discriminator },
          real,
          options.gan,
          random.fork('gan'),
        );
        return {
          reply: {
            generator: gan.pickGenerator(ganWeights),
            classifier: sharing.pickClassifier(network.weights),
            loss,
          },
          weight: data.train.size,
          state: { ...network, discriminator: gan.pickDiscriminator(ganWeights) },
        };
      },
    });

    return {
      tasks: [train, sharing.evaluation.task],
      initial: ({ weights }) => ({
        generator: seededInitialWeights(job, gan.generator),
        ...sharing.getInitialState(weights),
      }),

      async round(state, federation) {
        const { compute, random } = federation;
        const uploads = await federation.collect(train, state);
        const generatorInputs = {
          noise: normalNoise([DISTILLATION_SAMPLES, NOISE_WIDTH], random),
          labels: int32(sampleRowIndices(sharing.classes, DISTILLATION_SAMPLES, random)),
        };
        const classify = ({ noise, labels }: Record<keyof typeof generatorInputs, Tensor>, pass: Pass) => ({
          logits: sharing.head.forward(gan.generate(noise, labels, pass), pass),
        });

        // The average of the uploads is the student's start, and the average of their logits is its teacher.
        const { logits, loss, ...weights } = await averageUploads(uploads, async ({ values }) => {
          const uploadWeights = { ...values.generator, ...values.classifier };
          return {
            ...uploadWeights,
            ...(await mapRows(compute, uploadWeights, generatorInputs, classify)),
            loss: float32([values.loss]),
          };
        });
        federation.report({ trainLoss: loss.data[0] });
        const distilled = await fitWithAdam(compute, {
          ...options.distillation,
          weights,
          random,
          batch: (batchRandom) =>
            selectRows(
              { ...generatorInputs, logits },
              sampleRowIndices(DISTILLATION_SAMPLES, options.distillation.batchSize, batchRandom),
            ),
          loss: (batch, _seed, trace) => klDivergence(batch.logits, classify(batch, new Pass(trace)).logits).mean(),
        });
        return { ...state, generator: gan.pickGenerator(distilled), classifier: sharing.pickClassifier(distilled) };
      },

      evaluate: (_, federation) => sharing.evaluation.report(federation, {}),
      personalModel: (clientState) => clientState,
    };
  },
});
