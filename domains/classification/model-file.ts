import { type DataSchema, dataSchema } from '../../datasets/schema.js';
import {
  type PredictorMethod,
  type PredictorOptions,
  predictorModelSchema,
} from '../../models/classifiers/predictor.js';
import { buildClassifier, type Classifier, type ClassifierOptions } from '../../models/classifiers/zoo.js';
import type { EncoderCheckpoint } from '../../models/pretrained/encoder.js';
import { type EncoderManifest, encoderModelSchema } from '../../models/pretrained/options.js';
import { inputError } from '../../shared/errors.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { checkWeights, decodeModelFile, decodeTensorFile } from '../model-file.js';
import { buildPredictorModel, checkPredictorWeights } from './predictors.js';

function decodeModel(
  bytes: Uint8Array,
  source: string,
  build: (options: ClassifierOptions, schema: DataSchema) => Classifier,
): { model: Classifier; weights: Tensors; schema: DataSchema } {
  const { metadata, tensors } = decodeModelFile(bytes, source);
  if (metadata.provisions) throw inputError(`${source} is a ranking model, and this needs a classifier.`);
  let parsed: { model: Classifier; schema: DataSchema };
  try {
    const schema = dataSchema.parse(JSON.parse(metadata.data));
    parsed = { schema, model: build(JSON.parse(metadata.model), schema) };
  } catch {
    throw inputError(`${source} does not describe a model that this Covey knows.`);
  }
  const check = parsed.model.predictor ? checkPredictorWeights : checkWeights;
  return { ...parsed, weights: check(tensors, parsed.model, source) };
}

/** Reads a classifier that Covey saved, with its network and the schema of its data. */
export function decodeClassifier(bytes: Uint8Array, source: string, checkpoint?: EncoderCheckpoint) {
  const predictor = readPredictorOptions(bytes, source);
  if (predictor)
    throw inputError(`${source} is a model of "${predictor.method.name}", and this needs a neural network.`);
  return decodeModel(bytes, source, (options, schema) => buildClassifier(options, schema, [], checkpoint));
}

/** Which method defines a saved model, unless it is a network. */
export function readPredictorOptions(bytes: Uint8Array, source: string): PredictorOptions | undefined {
  const { model } = decodeModelFile(bytes, source).metadata;
  try {
    return predictorModelSchema.parse(JSON.parse(model));
  } catch {
    return undefined;
  }
}

/** Reads a saved model that `method` defines. */
export function decodePredictor(bytes: Uint8Array, source: string, method: PredictorMethod) {
  return decodeModel(bytes, source, (options, schema) =>
    buildPredictorModel(options as PredictorOptions, schema, method),
  );
}

/** The checkpoint that a saved classifier needs, if it is a pretrained encoder. */
export function readEncoderManifest(bytes: Uint8Array, source: string): EncoderManifest | undefined {
  const { model } = decodeModelFile(bytes, source).metadata;
  try {
    return encoderModelSchema.loose().parse(JSON.parse(model)).checkpoint;
  } catch {
    return undefined;
  }
}

/** The schema of the table that a file's model was trained on, if Covey trained it. */
export function readTableSchema(bytes: Uint8Array, source: string): DataSchema | undefined {
  const schema = decodeTensorFile(bytes, source).metadata.data ? decodeClassifier(bytes, source).schema : undefined;
  return schema?.columns && schema;
}
