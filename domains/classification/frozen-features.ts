// A frozen backbone gives a row the same features in every round, so they are computed once and only the head runs again.

import { batchOf } from '../../datasets/batches.js';
import type { Examples } from '../../datasets/encoding.js';
import { getObjective } from '../../datasets/objectives/index.js';
import { BATCH } from '../../datasets/symbolic-batch-size.js';
import type { Compute } from '../../kernels/engine.js';
import { symbolic } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Classifier } from '../../models/classifiers/zoo.js';
import { type Layer, Pass } from '../../models/nn/layer.js';
import type { Encoder } from '../../models/pretrained/encoder.js';
import { countTokens, trimPadding } from '../../models/pretrained/padding.js';
import { mapExamples } from '../../models/training/map-batches.js';
import type { TrainSettings } from '../../models/training/settings.js';
import { range } from '../../shared/math.js';
import { memoize } from '../../shared/memoize.js';
import { pickBy } from '../../shared/objects.js';
import { float32, type HostTensor, type Tensors } from '../../shared/tensor/tensor.js';

type MaybeEncoder = Layer & Pick<Classifier, 'encoder'>;

/** A backbone's activations are large, and larger batches are no faster. */
const BATCH_SIZE = 16;

/** Texts of like length make a batch with little padding. */
function sortByLength(data: Examples): number[] {
  const lengths = range(data.size).map((row) => countTokens(batchOf(data, [row]).x.data));
  return range(data.size).sort((a, b) => lengths[a] - lengths[b]);
}

/** The same examples, with a row of `inputs` as the input of each. */
const withInputs = (data: Examples, { shape: [, width], data: values }: HostTensor): Examples => ({
  ...data,
  shape: [width],
  write: (row, target, offset) => target.set(values.subarray(row * width, (row + 1) * width), offset),
});

/** The same examples, with what the backbone makes of each as its input. */
async function computeFeatures(
  compute: Compute,
  encoder: Encoder,
  weights: Tensors,
  data: Examples,
): Promise<Examples> {
  const { backbone, network, text } = encoder;
  const { width } = network;
  const shape = [BATCH, ...(text ? [symbolic('time')] : data.shape)];
  const workspace = await compute.load(pickBy(weights, (_, name) => name in backbone.tensors));
  const step = workspace.step({ x: { dtype: 'float32', shape } }, ({ x }, trace) => ({
    features: backbone.forward(x, new Pass(trace)),
  }));
  const order = text ? sortByLength(data) : range(data.size);
  const table = new Float32Array(data.size * width);
  for (let start = 0; start < data.size; start += BATCH_SIZE) {
    const rows = order.slice(start, start + BATCH_SIZE);
    const { x } = batchOf(data, rows);
    const { features } = await step({ x: text ? trimPadding(x) : x });
    for (const [i, row] of rows.entries()) table.set(features.data.subarray(i * width, (i + 1) * width), row * width);
    compute.onProgress?.({ step: start + rows.length, steps: data.size, computingFeatures: true });
  }
  return withInputs(data, float32(table, [data.size, width]));
}

/** The features live as long as the examples do. */
const getFeatureCache = memoize((_: Encoder) => new WeakMap<Examples, Examples>());

const hasFrozenBackbone = ({ backbone }: Encoder) => Object.keys(backbone.tensors).length === 0;

async function getFrozenFeatures(compute: Compute, encoder: Encoder, data: Examples): Promise<Examples> {
  const cache = getFeatureCache(encoder);
  const features = cache.get(data) ?? (await computeFeatures(compute, encoder, {}, data));
  cache.set(data, features);
  return features;
}

/**
 * If the model is an encoder whose backbone is frozen, gives its head, and the backbone's features in place of the examples.
 * Any other model and its examples come back as they are, and so do images that the settings change in every batch.
 */
export async function skipFrozenBackbone(
  compute: Compute,
  { model, data, settings }: { model: MaybeEncoder; data: Examples; settings?: Pick<TrainSettings, 'augment'> },
): Promise<{ model: Layer; data: Examples }> {
  const { encoder } = model;
  if (!encoder || !hasFrozenBackbone(encoder) || settings?.augment) return { model, data };
  return { model: encoder.head, data: await getFrozenFeatures(compute, encoder, data) };
}

const keepOutputs = (outputs: Tensor) => outputs;

/**
 * A model's outputs for every example, through `activate`, or else as its objective scores them. A frozen backbone runs only
 * on examples that it has not seen.
 */
export async function computeOutputs(
  compute: Compute,
  { model, weights }: { model: MaybeEncoder & Pick<Classifier, 'predictor'>; weights: Tensors },
  data: Examples,
  activate = getObjective(data).summarizeOutputs ?? keepOutputs,
): Promise<HostTensor> {
  const { encoder, predictor } = model;
  if (predictor) {
    const outputs = predictor.computeOutputs(weights, data);
    if (activate === keepOutputs) return outputs;
    return mapExamples(compute, {}, withInputs(data, outputs), (x, _, y) => activate(x, y));
  }
  if (!encoder) return mapExamples(compute, weights, data, (x, pass, y) => activate(model.forward(x, pass), y));
  const features = hasFrozenBackbone(encoder)
    ? await getFrozenFeatures(compute, encoder, data)
    : await computeFeatures(compute, encoder, weights, data);
  const headWeights = pickBy(weights, (_, name) => name in encoder.head.tensors);
  return mapExamples(compute, headWeights, features, (x, pass, y) => activate(encoder.head.forward(x, pass), y));
}
