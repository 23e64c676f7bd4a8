import { type DataSchema, dataSchema } from '../datasets/schema.js';
import type { LanguageModel } from '../models/language/model.js';
import { languageFiles } from '../models/language/saving.js';
import { buildModel, type Classifier, type ModelOptions } from '../models/zoo.js';
import { inputError, messageOf } from '../shared/errors.js';
import { mapValues, underPrefix, withPrefix } from '../shared/records.js';
import { decodeSafetensors, encodeSafetensors } from '../shared/safetensors.js';
import { allFinite, describeSpec, sameSpec, type Tensors, withData } from '../shared/tensor.js';
import { type Domain, groupPrefix, type Setup } from './contract.js';
import { modelOf } from './instance.js';
import { withoutOrigin } from './job.js';
import { provisionsInFile, rankerInFile, type SavedRanker } from './ranking/model-file.js';
import type { Ranker } from './ranking/ranker.js';

export const MODEL_FILE = 'model.safetensors';
const MODEL_FORMAT = '1';

/** By path within a folder. The first holds the weights. */
export type ModelFiles = Readonly<Record<string, Uint8Array>>;

type AnySetup = Setup<unknown, Domain>;

const stamp = ({ job }: AnySetup) => ({ format: 'pt', covey: MODEL_FORMAT, method: JSON.stringify(job.method) });

/** Weights under PyTorch's names, with what is needed to use them in the metadata: the network, the labels, the scaling. */
export function encodeModel(
  { weights, model }: { weights: Tensors; model?: ModelOptions },
  about: AnySetup,
): Uint8Array {
  const more = about.model.kind === 'ranking' ? provisionsInFile(about.model.provisions) : undefined;
  return encodeSafetensors(
    { ...weights, ...more?.tensors },
    {
      ...stamp(about),
      ...more?.metadata,
      model: JSON.stringify(withoutOrigin(model ?? about.model.options)),
      data: JSON.stringify(about.schema),
    },
  );
}

/** The model of a client in `group`. A classifier is one file, and a language model is a folder as Hugging Face has them. */
export function modelFiles(saved: Parameters<typeof encodeModel>[0], about: AnySetup, group?: string): ModelFiles {
  const model = modelOf(about, group);
  return model.kind === 'language'
    ? languageFiles(model, saved.weights, stamp(about))
    : { [MODEL_FILE]: encodeModel(saved, about) };
}

/** A group's part of the shared model, or all of it if groups have no parts of their own. */
export function partFor(shared: Tensors, group?: string): Tensors {
  const own = underPrefix(groupPrefix(group), shared);
  return Object.keys(own).length ? own : shared;
}

/** The shared model, or else each group's under `groups/`. */
export function sharedFiles(shared: Tensors, about: AnySetup): ModelFiles {
  const groups = [...about.groups.keys()].filter((group) => partFor(shared, group) !== shared);
  if (groups.length === 0) return modelFiles({ weights: shared }, about);
  return Object.assign(
    {},
    ...groups.map((group) =>
      withPrefix(`groups/${group}/`, modelFiles({ weights: partFor(shared, group) }, about, group)),
    ),
  );
}

/** The server's own model, under `server/`. */
export const serverFiles = (weights: Tensors, about: AnySetup): ModelFiles =>
  withPrefix('server/', languageFiles(about.serverModel as LanguageModel, weights, stamp(about)));

/** Reads weights that Covey or PyTorch saved, and checks that they are this model's. */
export const decodeWeights = (bytes: Uint8Array, model: Classifier, source: string): Tensors =>
  fitWeights(decode(bytes, source).tensors, model, source);

export function fitWeights(tensors: Tensors, model: Classifier | Ranker, source: string): Tensors {
  const fail = (problem: string) => inputError(`${source} does not fit the model "${model.options.name}": ${problem}.`);
  const weights = mapValues(model.tensors, (spec, name) => {
    if (!(name in tensors)) throw fail(`it has no tensor "${name}"`);
    if (!sameSpec(tensors[name], spec))
      throw fail(`"${name}" is ${describeSpec(tensors[name])}, not ${describeSpec(spec)}`);
    if (!allFinite(tensors[name])) throw fail(`"${name}" holds NaN or infinity`);
    return withData(spec, tensors[name].data);
  });
  for (const name of Object.keys(tensors)) if (!(name in weights)) throw fail(`the model has no tensor "${name}"`);
  return weights;
}

/** The schema of the table that a file's model was trained on, if Covey did that. */
export function schemaIn(bytes: Uint8Array, source: string): DataSchema | undefined {
  const schema = decode(bytes, source).metadata.data ? decodeModel(bytes, source).schema : undefined;
  return schema?.columns && schema;
}

/** Reads a model that Covey saved, with its network and the schema of its data. */
export function decodeModel(
  bytes: Uint8Array,
  source: string,
): { model: Classifier; weights: Tensors; schema: DataSchema } {
  const { metadata } = decodeOwn(bytes, source);
  if (metadata.provisions) throw inputError(`${source} is a ranking model, and this needs a classifier.`);
  let described: { model: Classifier; schema: DataSchema };
  try {
    const schema = dataSchema.parse(JSON.parse(metadata.data));
    described = { schema, model: buildModel(JSON.parse(metadata.model), schema) };
  } catch {
    throw inputError(`${source} does not describe a model that this Covey knows.`);
  }
  return { ...described, weights: decodeWeights(bytes, described.model, source) };
}

export function decodeRanker(bytes: Uint8Array, source: string): SavedRanker {
  return rankerInFile(decodeOwn(bytes, source), source);
}

function decodeOwn(bytes: Uint8Array, source: string) {
  const file = decode(bytes, source);
  const { covey } = file.metadata;
  if (covey === MODEL_FORMAT) return file;
  throw inputError(`${source} ${covey ? `has format ${covey}, from a newer Covey` : 'was not written by Covey'}.`);
}

function decode(bytes: Uint8Array, source: string) {
  try {
    return decodeSafetensors(bytes);
  } catch (error) {
    throw inputError(`${source} is ${messageOf(error)}.`);
  }
}
