import { createExternalSchema, findNameProblem } from '../../../models/external/model.js';
import { getErrorMessage, inputError } from '../../../shared/errors.js';
import { readInput, resolveFileInFolder } from '../../../shared/node/files.js';
import { sha256Sync } from '../../../shared/node/hash.js';
import { decodeHeader, decodeTensor, type SafetensorsEntry } from '../../../shared/tensor/safetensors.js';
import { float32, type HostTensor, int32 } from '../../../shared/tensor/tensor.js';
import { checkWeights, MODEL_FILE } from '../../model-file.js';

/** The types that other frameworks' models have, and Covey's own never do. */
const FOREIGN_TYPES = new Map([
  ['F64', Float64Array],
  ['U32', Uint32Array],
  ['I16', Int16Array],
  ['U16', Uint16Array],
  ['I8', Int8Array],
  ['U8', Uint8Array],
  ['BOOL', Uint8Array],
] as [string, new (buffer: ArrayBuffer) => ArrayLike<number> & Iterable<number>][]);

const MAX_INT32 = 2 ** 31 - 1;
const OWN_TYPES = ['F32', 'F16', 'BF16', 'I32', 'I64'];

function decodeEntry(entry: SafetensorsEntry, file: Uint8Array): HostTensor {
  const { name, dtype, shape, start, end } = entry;
  const bytes = file.subarray(start, end);
  if (OWN_TYPES.includes(dtype)) return decodeTensor(entry, bytes);
  const arrayType = FOREIGN_TYPES.get(dtype);
  if (!arrayType) throw new Error(`"${name}" has the type ${dtype}, which cannot be averaged`);
  const values = new arrayType(new Uint8Array(bytes).buffer);
  if (dtype === 'F64') return float32(values, shape);
  for (const value of values) if (value > MAX_INT32) throw new Error(`"${name}" holds an integer of over 32 bits`);
  return int32(values, shape);
}

function decodeWeights(bytes: Uint8Array, path: string) {
  try {
    const { entries } = decodeHeader(bytes, bytes.length);
    const problem = findNameProblem(entries.map(({ name }) => name));
    if (problem) throw new Error(problem);
    return Object.fromEntries(entries.map((entry) => [entry.name, decodeEntry(entry, bytes)]));
  } catch (error) {
    const isPickle = /\.(pt|pth|bin|ckpt)$/i.test(path);
    const advice = isPickle ? ' Save a state_dict with safetensors.torch.save_file.' : '';
    throw inputError(`model.from: cannot start from ${path}: ${getErrorMessage(error)}.${advice}`);
  }
}

/** Reads any framework's safetensors file, or a run's folder. Floats become float32, and integers and booleans int32. */
export async function readWeightsFile(fileOrFolder: string) {
  const path = await resolveFileInFolder(fileOrFolder, MODEL_FILE);
  const bytes = await readInput(path);
  const tensors = decodeWeights(bytes, path);
  const schema = createExternalSchema(tensors);
  const weights = checkWeights(tensors, { tensors: schema.tensors, options: { name: 'external' } }, path);
  return { schema, weights, digest: sha256Sync(bytes) };
}
