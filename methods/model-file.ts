import type { Classifier } from '../models/zoo.js';
import { inputError, messageOf } from '../shared/errors.js';
import { mapValues } from '../shared/records.js';
import { decodeSafetensors, encodeSafetensors } from '../shared/safetensors.js';
import { allFinite, describeSpec, sameSpec, type Tensors, withData } from '../shared/tensor.js';
import type { Setup } from './contract.js';

export const MODEL_FILE = 'model.safetensors';
const MODEL_FORMAT = '1';

/** Weights under PyTorch's names, with what is needed to use them in the metadata: the network, the labels, the scaling. */
export function encodeModel(weights: Tensors, about: Setup): Uint8Array {
  return encodeSafetensors(weights, {
    format: 'pt',
    covey: MODEL_FORMAT,
    method: JSON.stringify(about.job.method),
    model: JSON.stringify({ ...about.model.options, from: undefined }),
    data: JSON.stringify(about.schema),
  });
}

/** Reads weights that Covey or PyTorch saved, and checks that they are this model's. */
export function decodeWeights(bytes: Uint8Array, model: Classifier, source: string): Tensors {
  const fail = (problem: string) => inputError(`${source} does not fit the model "${model.options.name}": ${problem}.`);
  let tensors: Tensors;
  try {
    ({ tensors } = decodeSafetensors(bytes));
  } catch (error) {
    throw inputError(`${source} is ${messageOf(error)}.`);
  }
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
