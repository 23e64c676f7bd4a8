import { type Compute, crossEntropy, meanSquaredError, randomIndices, type Tensor } from '../../kernels/index.js';
import {
  buildClassifier,
  type Classifier,
  type ClassifierOptions,
  mapExamples,
  Pass,
  requireExtractorAndHead,
  seededInitialWeights,
  traceNetwork,
  withSharedClassifier,
} from '../../models/index.js';
import {
  type Client,
  clientEvaluation,
  createLabelSkewControls,
  type Examples,
  fitClassifier,
  float32,
  type HostTensor,
  int32,
  type LabelSkewOptions,
  mapValues,
  markPrivate,
  pickBy,
  range,
  SettingError,
  type Setup,
  skipFrozenBackbone,
  type Tensors,
  tensors,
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

/** What the server sends of the job's model. `start` is an imported extractor, for a client that has none yet. */
export interface SharedWeights {
  classifier: Tensors;
  start?: Tensors;
}

const isBuiltIn = ({ options }: Classifier) => options.name !== 'onnx' && options.name !== 'encoder';

const POOL_PER_CLASS = 64;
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
  /** What a request carries beside the method's own fields: an imported extractor's weights, which only the server has. */
  readonly startFields: { start?: ReturnType<typeof tensors> };
  /** By the model of the client that trains it. Keeping them keeps a frozen backbone's features. */
  readonly #networks = new Map<Classifier, Classifier>();

  constructor(private readonly setup: Setup<LabelSkewOptions>) {
    if (setup.schema.target || setup.schema.objective)
      throw new SettingError(
        ['method'],
        `"${setup.job.method.name}" shares features by class, and this is ${setup.schema.objective ?? 'regression'}.`,
      );
    if (setup.job.model.from && isBuiltIn(setup.model))
      throw new SettingError(['model', 'from'], `"${setup.job.method.name}" cannot start from a file.`);
    // Building each group's network now refuses one of the wrong width before round 1.
    for (const model of [...setup.groups.values(), setup.model]) this.#getNetwork(model);
    const { extractor, head, width } = requireExtractorAndHead(this.#getNetwork(setup.model));
    this.head = head;
    this.width = width;
    this.startFields = setup.model.options.name === 'onnx' ? { start: tensors(extractor.tensors) } : {};
    if (Object.keys(this.head.tensors).some((name) => setup.model.tensors[name]?.role === 'frozen'))
      throw new SettingError(
        ['train', 'freeze'],
        `"${setup.job.method.name}" also trains the classifier on the server. Freeze only tensors of the extractor.`,
      );
    this.classes = setup.schema.classes.length;
    this.poolLabels = int32(range(this.classes * POOL_PER_CLASS).map((row) => Math.floor(row / POOL_PER_CLASS)));
    this.evaluation = clientEvaluation({}, (_, { weights }: PersonalNetwork, { model }) => ({
      model: this.#getNetwork(model as Classifier),
      weights,
    }));
  }

  /** The classifier of round 1, and the values of `startFields`. `weights` are the job's starting weights. */
  getInitialState(weights: Tensors): SharedWeights {
    const { job, model } = this.setup;
    if (isBuiltIn(model)) return { classifier: seededInitialWeights(job, this.head) };
    const classifier = this.pickClassifier(weights);
    return this.startFields.start
      ? { classifier, start: pickBy(weights, (_, name) => !(name in classifier)) }
      : { classifier };
  }

  pickClassifier(weights: Tensors): Tensors {
    return pickBy(weights, (_, name) => name in this.head.tensors);
  }

  /** Trains the client's extractor and the given classifier on its data, by the job's `train` settings. */
  async train(
    client: Client<PersonalNetwork>,
    { classifier, start }: SharedWeights,
    { pool, align, replay }: FeatureGuidance,
  ) {
    const network = this.#getNetwork(client.model);
    const { model, data, extractor } = await prepareInputs(
      client.compute,
      network,
      client.data.train,
      this.setup.job.train,
    );
    const startWeights = {
      ...(client.state?.weights ?? markPrivate(await this.getStartingExtractor(client.model, start))),
      ...classifier,
    };
    const getSkewControls = createLabelSkewControls(this.setup.options, { model: network, schema: this.setup.schema });
    const { weights, loss } = await fitClassifier(this.setup, client, {
      ...getSkewControls(data),
      model,
      data,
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
    return { network: { model: network.options, weights }, loss };
  }

  /** [rows, width]. `clientModel` is needed only if the extractor is pretrained. */
  async extractFeatures(
    compute: Compute,
    { model, weights }: PersonalNetwork,
    examples: Examples,
    clientModel?: Classifier,
  ): Promise<HostTensor> {
    const network = clientModel ? this.#getNetwork(clientModel) : buildClassifier(model, this.setup.schema);
    const { data, extractor } = await prepareInputs(compute, network, examples);
    return mapExamples(compute, weights, data, (x, pass) => extractor.forward(x, pass).tanh());
  }

  /** The extractor with which a client of this model begins. The server can compute it too. */
  async getStartingExtractor(model: Classifier, start: Tensors = {}): Promise<Tensors> {
    const { job } = this.setup;
    const specs = requireExtractorAndHead(this.#getNetwork(model)).extractor.tensors;
    const stored = (await model.encoder?.startingWeights(job)) ?? start;
    const seeded = seededInitialWeights(job, { tensors: pickBy(specs, (_, name) => !(name in stored)) });
    return mapValues(specs, (_, name) => stored[name] ?? seeded[name]);
  }

  #getNetwork(model: Classifier): Classifier {
    const network = this.#networks.get(model) ?? this.#buildNetwork(model);
    this.#networks.set(model, network);
    return network;
  }

  /** The extractor of a client's own model, under the classifier of the job's. */
  #buildNetwork(clientModel: Classifier): Classifier {
    const { job, model, schema } = this.setup;
    for (const { whyInseparable } of [model, clientModel].map(requireExtractorAndHead)) {
      if (whyInseparable)
        throw new SettingError(
          ['model', 'cut'],
          `"${job.method.name}" runs the classifier on generated features, and cannot cut there: ${whyInseparable}.`,
        );
    }
    if (!isBuiltIn(model) || !isBuiltIn(clientModel)) {
      const { head, width } = requireExtractorAndHead(isBuiltIn(model) ? this.#getNetwork(model) : model);
      return withSharedClassifier(clientModel, traceNetwork(head, [width]));
    }
    const extractor = clientModel.options.name === 'split' ? clientModel.options.extractor : clientModel.options;
    const classifier = model.options.name === 'split' ? model.options.classifier : model.options;
    return buildClassifier({ name: 'split', extractor, classifier }, schema);
  }
}

/** What runs on each batch. If the network's backbone is frozen, that is the rest of it, on the backbone's features. */
async function prepareInputs(compute: Compute, network: Classifier, data: Examples, settings?: Setup['job']['train']) {
  const { extractor, projection = extractor } = requireExtractorAndHead(network);
  const inputs = await skipFrozenBackbone(compute, { model: network, data, settings });
  return { ...inputs, extractor: inputs.model === network ? extractor : projection };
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
