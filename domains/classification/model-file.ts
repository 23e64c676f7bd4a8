import { type DataSchema, dataSchema } from '../../datasets/schema.js';
import { buildClassifier, type Classifier } from '../../models/classifiers/zoo.js';
import type { EncoderCheckpoint } from '../../models/pretrained/encoder.js';
import { type EncoderManifest, encoderModelSchema } from '../../models/pretrained/options.js';
import { inputError } from '../../shared/errors.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { checkWeights, decodeModelFile, decodeTensorFile } from '../model-file.js';

/** Reads a classifier that Covey saved, with its network and the schema of its data. */
export function decodeClassifier(
  bytes: Uint8Array,
  source: string,
  checkpoint?: EncoderCheckpoint,
): { model: Classifier; weights: Tensors; schema: DataSchema } {
  const { metadata, tensors } = decodeModelFile(bytes, source);
  if (metadata.provisions) throw inputError(`${source} is a ranking model, and this needs a classifier.`);
  let parsed: { model: Classifier; schema: DataSchema };
  try {
    const schema = dataSchema.parse(JSON.parse(metadata.data));
    parsed = { schema, model: buildClassifier(JSON.parse(metadata.model), schema, [], checkpoint) };
  } catch {
    throw inputError(`${source} does not describe a model that this Covey knows.`);
  }
  return { ...parsed, weights: checkWeights(tensors, parsed.model, source) };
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
