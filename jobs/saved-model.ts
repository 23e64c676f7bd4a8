import { type DataSchema, dataSchema } from '../datasets/schema.js';
import { parseRankerFile, type SavedRanker, serializeRankerAssets } from '../domains/ranking/model-file.js';
import { type Domain, groupPrefix, type Setup } from '../federation/contract.js';
import { omitWeightSource } from '../federation/job.js';
import { buildClassifier, type Classifier, type ClassifierOptions } from '../models/classifiers/zoo.js';
import type { LanguageModel } from '../models/language/model.js';
import { encodeLanguageModelFiles } from '../models/language/saving.js';
import type { Ranker } from '../models/ranking/ranker.js';
import { getErrorMessage, inputError } from '../shared/errors.js';
import { mapValues, selectByPrefix, withPrefix } from '../shared/objects.js';
import { decodeSafetensors, encodeSafetensors } from '../shared/tensor/safetensors.js';
import { allFinite, describeSpec, sameSpec, type Tensors, withData } from '../shared/tensor/tensor.js';
import { getGroupModel } from './instance.js';

export const MODEL_FILE = 'model.safetensors';
const MODEL_FORMAT = '1';

/** By path within a folder. The first holds the weights. */
export type ModelFiles = Readonly<Record<string, Uint8Array>>;

type AnySetup = Setup<unknown, Domain>;

const baseMetadata = ({ job }: AnySetup) => ({ format: 'pt', covey: MODEL_FORMAT, method: JSON.stringify(job.method) });

/** Weights under PyTorch's names, with what is needed to use them in the metadata: the network, the labels, the scaling. */
export function encodeModel(
  { weights, model }: { weights: Tensors; model?: ClassifierOptions },
  setup: AnySetup,
): Uint8Array {
  const assets = setup.model.kind === 'ranking' ? serializeRankerAssets(setup.model.provisions) : undefined;
  return encodeSafetensors(
    { ...weights, ...assets?.tensors },
    {
      ...baseMetadata(setup),
      ...assets?.metadata,
      model: JSON.stringify(omitWeightSource(model ?? setup.model.options)),
      data: JSON.stringify(setup.schema),
    },
  );
}

/** The model of a client in `group`. A classifier is one file, and a language model is a folder as Hugging Face has them. */
export function buildModelFiles(saved: Parameters<typeof encodeModel>[0], setup: AnySetup, group?: string): ModelFiles {
  const model = getGroupModel(setup, group);
  return model.kind === 'language'
    ? encodeLanguageModelFiles(model, saved.weights, baseMetadata(setup))
    : { [MODEL_FILE]: encodeModel(saved, setup) };
}

/** A group's part of the shared model, or all of it if groups have no parts of their own. */
export function selectGroupWeights(shared: Tensors, group?: string): Tensors {
  const groupWeights = selectByPrefix(groupPrefix(group), shared);
  return Object.keys(groupWeights).length ? groupWeights : shared;
}

/** The shared model, or else each group's under `groups/`. */
export function buildSharedModelFiles(shared: Tensors, setup: AnySetup): ModelFiles {
  const groups = [...setup.groups.keys()].filter((group) => selectGroupWeights(shared, group) !== shared);
  if (groups.length === 0) return buildModelFiles({ weights: shared }, setup);
  return Object.assign(
    {},
    ...groups.map((group) =>
      withPrefix(`groups/${group}/`, buildModelFiles({ weights: selectGroupWeights(shared, group) }, setup, group)),
    ),
  );
}

/** The server's own model, under `server/`. */
export const buildServerModelFiles = (weights: Tensors, setup: AnySetup): ModelFiles =>
  withPrefix('server/', encodeLanguageModelFiles(setup.serverModel as LanguageModel, weights, baseMetadata(setup)));

/** Reads weights that Covey or PyTorch saved, and checks that they are this model's. */
export const decodeWeights = (bytes: Uint8Array, model: Classifier, source: string): Tensors =>
  checkWeights(decodeFile(bytes, source).tensors, model, source);

export function checkWeights(tensors: Tensors, model: Classifier | Ranker, source: string): Tensors {
  const mismatchError = (problem: string) =>
    inputError(`${source} does not fit the model "${model.options.name}": ${problem}.`);
  const weights = mapValues(model.tensors, (spec, name) => {
    if (!(name in tensors)) throw mismatchError(`it has no tensor "${name}"`);
    if (!sameSpec(tensors[name], spec))
      throw mismatchError(`"${name}" is ${describeSpec(tensors[name])}, not ${describeSpec(spec)}`);
    if (!allFinite(tensors[name])) throw mismatchError(`"${name}" holds NaN or infinity`);
    return withData(spec, tensors[name].data);
  });
  for (const name of Object.keys(tensors))
    if (!(name in weights)) throw mismatchError(`the model has no tensor "${name}"`);
  return weights;
}

/** The schema of the table that a file's model was trained on, if Covey did that. */
export function readTableSchema(bytes: Uint8Array, source: string): DataSchema | undefined {
  const schema = decodeFile(bytes, source).metadata.data ? decodeModel(bytes, source).schema : undefined;
  return schema?.columns && schema;
}

/** Reads a model that Covey saved, with its network and the schema of its data. */
export function decodeModel(
  bytes: Uint8Array,
  source: string,
): { model: Classifier; weights: Tensors; schema: DataSchema } {
  const { metadata } = decodeCoveyFile(bytes, source);
  if (metadata.provisions) throw inputError(`${source} is a ranking model, and this needs a classifier.`);
  let parsed: { model: Classifier; schema: DataSchema };
  try {
    const schema = dataSchema.parse(JSON.parse(metadata.data));
    parsed = { schema, model: buildClassifier(JSON.parse(metadata.model), schema) };
  } catch {
    throw inputError(`${source} does not describe a model that this Covey knows.`);
  }
  return { ...parsed, weights: decodeWeights(bytes, parsed.model, source) };
}

export function decodeRanker(bytes: Uint8Array, source: string): SavedRanker {
  return parseRankerFile(decodeCoveyFile(bytes, source), source);
}

function decodeCoveyFile(bytes: Uint8Array, source: string) {
  const file = decodeFile(bytes, source);
  const { covey } = file.metadata;
  if (covey === MODEL_FORMAT) return file;
  throw inputError(`${source} ${covey ? `has format ${covey}, from a newer Covey` : 'was not written by Covey'}.`);
}

function decodeFile(bytes: Uint8Array, source: string) {
  try {
    return decodeSafetensors(bytes);
  } catch (error) {
    throw inputError(`${source} is ${getErrorMessage(error)}.`);
  }
}
