import { type Compute, crossEntropy, meanSquaredError, randomIndices, type Tensor } from '../../kernels/index.js';
import {
  buildClassifier,
  type Classifier,
  type ClassifierOptions,
  mapExamples,
  Pass,
  requireExtractorAndHead,
  seededInitialWeights,
} from '../../models/index.js';
import {
  type Client,
  clientEvaluation,
  type Examples,
  fitClassifier,
  float32,
  type HostTensor,
  int32,
  mapValues,
  markPrivate,
  pickBy,
  range,
  SettingError,
  type Setup,
  type Tensors,
  total,
  zeros,
} from '../index.js';

/** A client's whole network: its private extractor, and the classifier as its own training left it. */
export interface PersonalNetwork {
  model: ClassifierOptions;
  weights: Tensors;
}

/** Generated features that steer a client's training, `POOL_PER_CLASS` of each class in turn. */
export interface FeatureGuidance {
  pool: HostTensor;
  /** The weight of pulling real features toward generated ones of their class. */
  align: number;
  /** The weight of classifying generated features, and how likely each class is to be drawn for that. */
  replay?: { weight: number; classWeights: readonly number[] };
}

export const POOL_PER_CLASS = 64;
const SAMPLING_TABLE_SIZE = 1024;

/** Rises from 0 in the first round, when the generator knows nothing, toward 1. */
export const rampUpWeight = (round: number, rounds: number) => 2 / (1 + Math.exp((-10 * (round - 1)) / rounds)) - 1;

/** What FedPDM and FedCG have in common: a private extractor whose features lie in (-1, 1), then a shared classifier. */
export class ClassifierSharing {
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
    for (const model of [setup.model, ...setup.groups.values()]) requireExtractorAndHead(model);
    // Building each group's network now refuses one of the wrong width before round 1.
    for (const model of setup.groups.values()) this.#buildNetwork(model);
    ({ head: this.head, width: this.width } = requireExtractorAndHead(this.#buildNetwork(setup.model)));
    if (Object.keys(this.head.tensors).some((name) => setup.model.tensors[name]?.role === 'frozen'))
      throw new SettingError(
        ['train', 'freeze'],
        `"${setup.job.method.name}" also trains the classifier on the server. Freeze only tensors of the extractor.`,
      );
    this.classes = setup.schema.classes.length;
    this.poolLabels = int32(range(this.classes * POOL_PER_CLASS).map((row) => Math.floor(row / POOL_PER_CLASS)));
    this.evaluation = clientEvaluation({}, (_, { model, weights }: PersonalNetwork) => ({
      model: buildClassifier(model, setup.schema),
      weights,
    }));
  }

  pickClassifier(weights: Tensors): Tensors {
    return pickBy(weights, (_, name) => name in this.head.tensors);
  }

  /** Trains the client's extractor and the given classifier on its data, by the job's `train` settings. */
  async train(client: Client<PersonalNetwork>, classifier: Tensors, { pool, align, replay }: FeatureGuidance) {
    const model = this.#buildNetwork(client.model);
    const { extractor } = requireExtractorAndHead(model);
    const startWeights = {
      ...(client.state?.weights ?? markPrivate(seededInitialWeights(this.setup.job, extractor))),
      ...classifier,
    };
    const { weights, loss } = await fitClassifier(this.setup, client, {
      model,
      weights: startWeights,
      constants: {
        pool,
        lossWeights: float32([align, replay?.weight ?? 0]),
        samplingTable: buildSamplingTable(replay?.classWeights ?? [1]),
      },
      penalty: ({ x, y, seed, trace }) => {
        const pass = new Pass(trace, seed);
        const lossWeight = (i: number) => trace.variable('lossWeights').gather(trace.constant(i, 'int32'));
        const sampleGenerated = (labels: Tensor) =>
          trace
            .variable('pool')
            .gather(labels.mul(POOL_PER_CLASS).add(randomIndices(labels.shape, POOL_PER_CLASS, seed)));
        const alignmentLoss = meanSquaredError(extractor.forward(x, pass).tanh(), sampleGenerated(y)).mul(
          lossWeight(0),
        );
        if (!replay) return alignmentLoss;
        const labels = trace
          .variable('samplingTable')
          .gather(randomIndices([this.setup.job.train.batchSize], SAMPLING_TABLE_SIZE, seed));
        // Not a training pass, so that BatchNorm's statistics stay those of real features.
        return alignmentLoss.add(
          crossEntropy(this.head.forward(sampleGenerated(labels), new Pass(trace)), labels)
            .mean()
            .mul(lossWeight(1)),
        );
      },
    });
    return { network: { model: model.options, weights }, loss };
  }

  /** [rows, width] */
  extractFeatures(compute: Compute, { model, weights }: PersonalNetwork, data: Examples): Promise<HostTensor> {
    const { extractor } = requireExtractorAndHead(buildClassifier(model, this.setup.schema));
    return mapExamples(compute, weights, data, (x, pass) => extractor.forward(x, pass).tanh());
  }

  /** The extractor of a client's own model, under the classifier of the job's. */
  #buildNetwork({ options: clientOptions }: Classifier): Classifier {
    const jobOptions = this.setup.model.options;
    const extractor = clientOptions.name === 'split' ? clientOptions.extractor : clientOptions;
    const classifier = jobOptions.name === 'split' ? jobOptions.classifier : jobOptions;
    return buildClassifier({ name: 'split', extractor, classifier }, this.setup.schema);
  }
}

/** Class indices, each repeated in proportion to its weight, so that a uniform draw of a slot is a weighted draw of a class. */
function buildSamplingTable(weights: readonly number[]): HostTensor {
  return int32(range(SAMPLING_TABLE_SIZE).map((slot) => weightedIndex(weights, (slot + 0.5) / SAMPLING_TABLE_SIZE)));
}

/** The inverse CDF of the weights at `quantile`, which lies in (0, 1). An index of weight 0 is never picked. */
export function weightedIndex(weights: readonly number[], quantile: number): number {
  let remaining = quantile * total(weights);
  for (const [index, weight] of weights.entries()) {
    if (weight > 0 && remaining < weight) return index;
    remaining -= weight;
  }
  return Math.max(
    0,
    weights.findLastIndex((weight) => weight > 0),
  );
}

/** The weighted average of uploads, taken one at a time. */
export async function averageUploads<Upload extends { weight: number }>(
  uploads: AsyncIterable<Upload>,
  selectTensors: (upload: Upload) => Tensors | Promise<Tensors>,
): Promise<Tensors> {
  const sums: Record<string, Float64Array> = {};
  let totalWeight = 0;
  let lastTensors: Tensors = {};
  for await (const upload of uploads) {
    lastTensors = await selectTensors(upload);
    totalWeight += upload.weight;
    for (const [name, { data }] of Object.entries(lastTensors)) {
      sums[name] ??= new Float64Array(data.length);
      const sum = sums[name];
      for (let i = 0; i < data.length; i++) sum[i] += upload.weight * data[i];
    }
  }
  return mapValues(lastTensors, (spec, name) => {
    const mean = zeros(spec);
    mean.data.set(
      sums[name].map((sum) => (spec.dtype === 'int32' ? Math.round(sum / totalWeight) : sum / totalWeight)),
    );
    return mean;
  });
}
