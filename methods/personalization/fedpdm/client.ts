import { concat } from '../../../kernels/index.js';
import { fitWithAdam, normalNoise, Pass, sampleRowIndices, selectRows } from '../../../models/index.js';
import {
  type Client,
  countClasses,
  float32,
  type HostTensor,
  int32,
  number,
  range,
  requireLastRound,
  type Tensors,
  takeRows,
  task,
  total,
  zipTensors,
} from '../../index.js';
import { type PersonalNetwork, rampUpWeight } from '../classifier-sharing.js';
import type { FedPdmComponents } from './components.js';
import { denoisingLoss } from './diffusion.js';
import { leakagePenalty, medianNeighbourDistance } from './penalty.js';

export interface FedPdmClientState extends PersonalNetwork {
  /** As it was last uploaded, so that its leakage can be measured. */
  denoiser: Tensors;
}

/** Real features that the penalty keeps away from, beside those of the batch. */
const REFERENCE_ROWS = 256;

export function createTrainTask(components: FedPdmComponents) {
  const { job, options, sharing, conditions, fields } = components;
  requireLastRound(job, "FedPDM's guidance");
  return task({
    name: 'train',
    weightedByRows: true,
    release: 'each',
    request: { ...fields, ...sharing.startFields } as typeof fields,
    reply: { ...fields, loss: number() },
    async run(globalState, client: Client<FedPdmClientState>) {
      const { compute, random, data, model } = client;
      const rowConditions = conditions.ofRows(model, data.train.labels);
      const counts = countClasses({ labels: rowConditions }, conditions.count);

      // 1. Draw a pool of features of every class from the merged denoiser.
      const noise = normalNoise([sharing.poolLabels.shape[0], sharing.width], random.fork('pool'));
      const sources = conditions.chooseForReplay(model, globalState.classes);
      const poolConditions = int32(Array.from(sharing.poolLabels.data, (label) => sources[label]));
      const pool = await components.generate(compute, globalState.denoiser, noise, poolConditions);

      // 2. Train the extractor and the classifier, steered by the pool.
      const gamma = rampUpWeight(client.round, job.rounds);
      const { align, replay } = options.guidance;
      const guidance = {
        pool,
        align: gamma * align,
        replay: { weight: gamma * replay, classWeights: sources.map((source) => globalState.classes[source]) },
      };
      const { network, loss } = await sharing.train(client, globalState, guidance);

      // 3 and 4. Fit the denoiser to the extractor's features, under the penalty.
      const features = await sharing.extractFeatures(compute, network, data.train, model);
      const denoiser = await fitDenoiser(components, client, globalState.denoiser, features, int32(rowConditions));

      const presentClasses = total(counts.map(Math.sign));
      const reportedCounts =
        options.classCounts === 'exact'
          ? counts
          : counts.map((count) => (Math.sign(count) * data.train.size) / presentClasses);
      const reply = { denoiser, classifier: sharing.pickClassifier(network.weights), classes: reportedCounts, loss };
      return { reply, weight: data.train.size, state: { ...network, denoiser } };
    },
  });
}

async function fitDenoiser(
  { options, denoiser }: FedPdmComponents,
  { compute, random }: Client<FedPdmClientState>,
  weights: Tensors,
  realFeatures: HostTensor,
  labels: HostTensor,
): Promise<Tensors> {
  const { penalty, featureNoise } = options;
  const [size] = labels.shape;
  const features = featureNoise
    ? zipTensors(
        realFeatures,
        normalNoise([...realFeatures.shape], random.fork('noise')),
        (f, noise) => f + featureNoise * noise,
      )
    : realFeatures;
  const referenceRows = random.fork('reference').sample(range(size), REFERENCE_ROWS);
  const constants = penalty.weight
    ? {
        reference: takeRows(
          realFeatures,
          range(REFERENCE_ROWS).map((row) => referenceRows[row % referenceRows.length]),
        ),
        margin: float32(
          [penalty.margin * (await medianNeighbourDistance(compute, realFeatures, random.fork('spacing')))],
          [],
        ),
      }
    : undefined;
  return fitWithAdam(compute, {
    ...options.denoiser,
    weights,
    constants,
    random: random.fork('denoiser'),
    batch: (batchRandom) =>
      selectRows({ features, labels }, sampleRowIndices(size, options.denoiser.batchSize, batchRandom)),
    loss(batch, seed, trace) {
      const { loss, restored } = denoisingLoss(denoiser.bind(new Pass(trace)), batch.features, batch.labels, seed);
      if (!constants) return loss;
      const protectedFeatures = concat([batch.features, trace.variable('reference')], 0);
      return loss.add(leakagePenalty(restored, protectedFeatures, trace.variable('margin')).mul(penalty.weight));
    },
  });
}
