import type { DataSchema } from '../datasets/schema.js';
import type { Domain } from '../federation/contract.js';
import { type Job, omitWeightSource } from '../federation/job.js';
import type { ClassifierOptions } from '../models/classifiers/zoo.js';
import { getErrorMessage, inputError } from '../shared/errors.js';
import { mapValues } from '../shared/objects.js';
import { decodeSafetensors, encodeSafetensors } from '../shared/tensor/safetensors.js';
import {
  allFinite,
  describeSpec,
  sameSpec,
  type TensorSpecs,
  type Tensors,
  withData,
} from '../shared/tensor/tensor.js';

export const MODEL_FILE = 'model.safetensors';
const MODEL_FORMAT = '1';
/** A reader of format 1 would take a model with masks, several labels or windows for an ordinary classifier. */
const STRUCTURED_DATA_FORMAT = '2';

/** A saved model's files, by their paths within its folder. The first holds the weights. */
export type ModelFiles = Readonly<Record<string, Uint8Array>>;

export interface TrainedWeights {
  readonly weights: Tensors;
  /** Only if the weights are not those of the job's model. */
  readonly model?: ClassifierOptions;
}

/** What a model's file says of its run. */
interface ModelOrigin {
  readonly job: Pick<Job, 'method'>;
  readonly model: Pick<Domain['model'], 'options'>;
  readonly schema: Domain['schema'];
}

const chooseFormat = ({ objective, reading }: Partial<DataSchema>) =>
  objective || reading?.window ? STRUCTURED_DATA_FORMAT : MODEL_FORMAT;

export const buildFileMetadata = ({ job, schema }: Omit<ModelOrigin, 'model'>) => ({
  format: 'pt',
  covey: chooseFormat(schema as Partial<DataSchema>),
  method: JSON.stringify(job.method),
});

/** Weights under PyTorch's names. The metadata has what is needed to use them: the network, the labels, the scaling. */
export function encodeModelFile(
  { weights, model }: TrainedWeights,
  setup: ModelOrigin,
  extra?: { tensors: Tensors; metadata: Readonly<Record<string, string>> },
): Uint8Array {
  return encodeSafetensors(
    { ...weights, ...extra?.tensors },
    {
      ...buildFileMetadata(setup),
      ...extra?.metadata,
      model: JSON.stringify(omitWeightSource(model ?? setup.model.options)),
      // Class weights show how common each class was, and a later run must not take them for its own.
      data: JSON.stringify({ ...setup.schema, classWeights: undefined }),
    },
  );
}

/** Reads any safetensors file. `source` names it in errors. */
export function decodeTensorFile(bytes: Uint8Array, source: string) {
  try {
    return decodeSafetensors(bytes);
  } catch (error) {
    throw inputError(`${source} is ${getErrorMessage(error)}.`);
  }
}

/** Reads a file that Covey wrote, and throws unless this version knows its format. */
export function decodeModelFile(bytes: Uint8Array, source: string) {
  const file = decodeTensorFile(bytes, source);
  const { covey } = file.metadata;
  if (covey === MODEL_FORMAT || covey === STRUCTURED_DATA_FORMAT) return file;
  throw inputError(`${source} ${covey ? `has format ${covey}, from a newer Covey` : 'was not written by Covey'}.`);
}

/** Throws unless the tensors are exactly the model's, and finite. */
export function checkWeights(
  tensors: Tensors,
  model: { readonly tensors: TensorSpecs; readonly options: { readonly name: string } },
  source: string,
): Tensors {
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
