import type { Examples } from '../../datasets/encoding.js';
import type { Compute } from '../../kernels/engine.js';
import { crossEntropy, meanSquaredError, randomIndices } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { Pass } from '../../models/layer.js';
import { buildModel, type Classifier, halvesOf, type ModelOptions } from '../../models/zoo.js';
import { mapValues, pickBy, range, total } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import { float32, type HostTensor, int32, type Tensors, zeros } from '../../shared/tensor.js';
import type { Client, Setup } from '../contract.js';
import { clientEvaluation } from './evaluation.js';
import { asPrivate } from './personal.js';
import { mapExamples } from './steps.js';
import { seededWeights, trainLocally } from './training.js';

/** A client's whole network: its private extractor, and the classifier as its own training left it. */
export interface PersonalNetwork {
  model: ModelOptions;
  weights: Tensors;
}

/** Generated features that steer a client's training, `POOL_PER_CLASS` of each class in turn. */
export interface Guidance {
  pool: HostTensor;
  /** The weight of pulling real features toward generated ones of their class. */
  align: number;
  /** The weight of classifying generated features, and how likely each class is to be drawn for that. */
  replay?: { weight: number; shares: readonly number[] };
}

export const POOL_PER_CLASS = 64;
const LOTTERY_TICKETS = 1024;

/** Rises from 0 in the first round, when the generator knows nothing, toward 1. */
export const ramp = (round: number, rounds: number) => 2 / (1 + Math.exp((-10 * (round - 1)) / rounds)) - 1;

/** What FedPDM and FedCG have in common: a private extractor whose features lie in (-1, 1), then a shared classifier. */
export class FeatureSharing {
  readonly head;
  readonly width: number;
  readonly classes: number;
  /** The class of each row of a pool. */
  readonly poolLabels: HostTensor;
  readonly evaluation;

  constructor(private readonly setup: Setup) {
    if (setup.schema.target)
      throw new SettingError(
        ['method'],
        `"${setup.job.method.name}" shares features by class, and this is regression.`,
      );
    if (setup.job.model.from)
      throw new SettingError(['model', 'from'], `"${setup.job.method.name}" cannot start from a file.`);
    for (const model of [setup.model, ...setup.groups.values()]) halvesOf(model);
    // Building each group's network now refuses one of the wrong width before round 1.
    for (const model of setup.groups.values()) this.#networkOf(model);
    ({ head: this.head, width: this.width } = halvesOf(this.#networkOf(setup.model)));
    this.classes = setup.schema.classes.length;
    this.poolLabels = int32(range(this.classes * POOL_PER_CLASS).map((row) => Math.floor(row / POOL_PER_CLASS)));
    this.evaluation = clientEvaluation({}, (_, { model, weights }: PersonalNetwork) => ({
      model: buildModel(model, setup.schema),
      weights,
    }));
  }

  classifierOf(weights: Tensors): Tensors {
    return pickBy(weights, (_, name) => name in this.head.tensors);
  }

  /** Trains the client's extractor and the given classifier on its data, by the job's `train` settings. */
  async train(client: Client<PersonalNetwork>, classifier: Tensors, { pool, align, replay }: Guidance) {
    const model = this.#networkOf(client.model);
    const { extractor } = halvesOf(model);
    const start = { ...(client.state?.weights ?? asPrivate(seededWeights(this.setup.job, extractor))), ...classifier };
    const { weights, loss } = await trainLocally(this.setup, client, {
      model,
      weights: start,
      constants: { pool, strengths: float32([align, replay?.weight ?? 0]), tickets: lottery(replay?.shares ?? [1]) },
      penalty: ({ x, y, seed, trace }) => {
        const pass = new Pass(trace, seed);
        const strength = (i: number) => trace.variable('strengths').gather(trace.constant(i, 'int32'));
        const generated = (labels: Tensor) =>
          trace
            .variable('pool')
            .gather(labels.mul(POOL_PER_CLASS).add(randomIndices(labels.shape, POOL_PER_CLASS, seed)));
        const pull = meanSquaredError(extractor.forward(x, pass).tanh(), generated(y)).mul(strength(0));
        if (!replay) return pull;
        const labels = trace
          .variable('tickets')
          .gather(randomIndices([this.setup.job.train.batchSize], LOTTERY_TICKETS, seed));
        // Not a training pass, so that BatchNorm's statistics stay those of real features.
        return pull.add(
          crossEntropy(this.head.forward(generated(labels), new Pass(trace)), labels)
            .mean()
            .mul(strength(1)),
        );
      },
    });
    return { network: { model: model.options, weights }, loss };
  }

  /** [rows, width] */
  features(compute: Compute, { model, weights }: PersonalNetwork, data: Examples): Promise<HostTensor> {
    const { extractor } = halvesOf(buildModel(model, this.setup.schema));
    return mapExamples(compute, weights, data, (x, pass) => extractor.forward(x, pass).tanh());
  }

  /** The extractor of a client's own model, under the classifier of the job's. */
  #networkOf({ options: own }: Classifier): Classifier {
    const common = this.setup.model.options;
    const extractor = own.name === 'split' ? own.extractor : own;
    const classifier = common.name === 'split' ? common.classifier : common;
    return buildModel({ name: 'split', extractor, classifier }, this.setup.schema);
  }
}

/** Tickets marked with classes in proportion to their shares, so that drawing a ticket draws a class. */
function lottery(shares: readonly number[]): HostTensor {
  return int32(range(LOTTERY_TICKETS).map((ticket) => pickByShare(shares, (ticket + 0.5) / LOTTERY_TICKETS)));
}

/** The index whose share of the whole covers `quantile`, which lies in (0, 1). One with no share is never picked. */
export function pickByShare(shares: readonly number[], quantile: number): number {
  let left = quantile * total(shares);
  for (const [index, share] of shares.entries()) {
    if (share > 0 && left < share) return index;
    left -= share;
  }
  return Math.max(
    0,
    shares.findLastIndex((share) => share > 0),
  );
}

/** The weighted average of uploads, taken one at a time. */
export async function averageOf<Upload extends { weight: number }>(
  uploads: AsyncIterable<Upload>,
  part: (upload: Upload) => Tensors | Promise<Tensors>,
): Promise<Tensors> {
  const sums: Record<string, Float64Array> = {};
  let [weights, last]: [number, Tensors] = [0, {}];
  for await (const upload of uploads) {
    last = await part(upload);
    weights += upload.weight;
    for (const [name, { data }] of Object.entries(last)) {
      sums[name] ??= new Float64Array(data.length);
      const sum = sums[name];
      for (let i = 0; i < data.length; i++) sum[i] += upload.weight * data[i];
    }
  }
  return mapValues(last, (spec, name) => {
    const mean = zeros(spec);
    mean.data.set(sums[name].map((sum) => (spec.dtype === 'int32' ? Math.round(sum / weights) : sum / weights)));
    return mean;
  });
}
