import { inputError, messageOf } from '../errors.js';
import { dataStartOf, decodeHeader } from '../safetensors.js';
import { arrayTypes, countOf, type HostTensor, type MappedTensor, withData } from '../tensor.js';
import { readRange, statInput } from './files.js';

/** The format's own limit. */
const MAX_HEADER_BYTES = 100e6;

/** What a safetensors file holds, without reading the values. */
export async function readHeader(path: string): Promise<ReturnType<typeof decodeHeader>> {
  const { size } = await statInput(path);
  try {
    const dataStart = dataStartOf(await readRange(path, 0, Math.min(size, 8)), Math.min(size, MAX_HEADER_BYTES));
    return decodeHeader(await readRange(path, 0, dataStart), size);
  } catch (error) {
    throw inputError(`${path} is ${messageOf(error)}.`);
  }
}

export async function readMapped(tensor: MappedTensor): Promise<HostTensor> {
  const { buffer } = await readRange(tensor.file, tensor.offset, tensor.offset + 4 * countOf(tensor.shape));
  return withData(tensor, new arrayTypes[tensor.dtype](buffer));
}
