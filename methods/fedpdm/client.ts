import { concat } from '../../kernels/graph/functions.js';
import { Pass } from '../../models/layer.js';
import { number } from '../../shared/fields.js';
import { range, total } from '../../shared/records.js';
import { combine, float32, type HostTensor, int32, type Tensors } from '../../shared/tensor.js';
import { takeRows } from '../../shared/tensor-rows.js';
import { type PersonalNetwork, ramp } from '../common/feature-sharing.js';
import { descend, drawRows, normalNoise, rowsOf } from '../common/steps.js';
import { type Client, task } from '../contract.js';
import { denoisingLoss } from './diffusion.js';
import type { Parts } from './parts.js';
import { leakagePenalty, typicalSpacing } from './penalty.js';

export interface Kept extends PersonalNetwork {
  /** As it was last uploaded, so that what it gives away can be measured. */
  denoiser: Tensors;
}

/** Real features that the penalty keeps away from, beside those of the batch. */
const REFERENCE_ROWS = 256;

export function trainTask(parts: Parts) {
  const { job, options, sharing, fields } = parts;
  return task({
    name: 'train',
    release: 'each',
    request: fields,
    reply: { ...fields, loss: number() },
    async run(merged, client: Client<Kept>) {
      const { compute, random, data } = client;
      const counts = range(sharing.classes).map(() => 0);
      for (const label of data.train.labels) counts[label]++;

      // 1. Draw a pool of features of every class from the merged denoiser.
      const noise = normalNoise([sharing.poolLabels.shape[0], sharing.width], random.fork('pool'));
      const pool = await parts.generate(compute, merged.denoiser, noise, sharing.poolLabels);

      // 2. Train the extractor and the classifier, steered by the pool.
      const gamma = ramp(client.round, job.rounds);
      const { align, replay } = options.guidance;
      const guidance = { pool, align: gamma * align, replay: { weight: gamma * replay, shares: merged.classes } };
      const { network, loss } = await sharing.train(client, merged.classifier, guidance);

      // 3 and 4. Fit the denoiser to the extractor's features, under the penalty.
      const features = await sharing.features(compute, network, data.train);
      const denoiser = await fitDenoiser(parts, client, merged.denoiser, features);

      const held = total(counts.map(Math.sign));
      const told =
        options.classCounts === 'exact' ? counts : counts.map((count) => (Math.sign(count) * data.train.size) / held);
      const reply = { denoiser, classifier: sharing.classifierOf(network.weights), classes: told, loss };
      return { reply, weight: data.train.size, state: { ...network, denoiser } };
    },
  });
}

async function fitDenoiser(
  { options, denoiser }: Parts,
  { compute, random, data }: Client<Kept>,
  weights: Tensors,
  real: HostTensor,
): Promise<Tensors> {
  const { penalty, featureNoise } = options;
  const { size, labels } = data.train;
  const features = featureNoise
    ? combine(real, normalNoise([...real.shape], random.fork('noise')), (f, noise) => f + featureNoise * noise)
    : real;
  const chosen = random.fork('reference').sample(range(size), REFERENCE_ROWS);
  const constants = penalty.weight
    ? {
        reference: takeRows(
          real,
          range(REFERENCE_ROWS).map((row) => chosen[row % chosen.length]),
        ),
        margin: float32([penalty.margin * (await typicalSpacing(compute, real, random.fork('spacing')))], []),
      }
    : undefined;
  return descend(compute, {
    ...options.denoiser,
    weights,
    constants,
    random: random.fork('denoiser'),
    batch: (draws) => rowsOf({ features, labels: int32(labels) }, drawRows(size, options.denoiser.batchSize, draws)),
    loss(batch, seed, trace) {
      const { loss, restored } = denoisingLoss(denoiser.in(new Pass(trace)), batch.features, batch.labels, seed);
      if (!constants) return loss;
      const avoided = concat([batch.features, trace.variable('reference')], 0);
      return loss.add(leakagePenalty(restored, avoided, trace.variable('margin')).mul(penalty.weight));
    },
  });
}
