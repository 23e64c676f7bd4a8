import { getErrorMessage, inputError } from '../errors.js';
import { decodeHeader, readDataStart } from '../tensor/safetensors.js';
import { readRange, statInput } from './files.js';

/** The format's own limit. */
const MAX_HEADER_BYTES = 100e6;

/** Reads a safetensors file's entries and metadata, without its values. */
export async function readSafetensorsHeader(path: string): Promise<ReturnType<typeof decodeHeader>> {
  const { size } = await statInput(path);
  try {
    const dataStart = readDataStart(await readRange(path, 0, Math.min(size, 8)), Math.min(size, MAX_HEADER_BYTES));
    return decodeHeader(await readRange(path, 0, dataStart), size);
  } catch (error) {
    throw inputError(`${path} is ${getErrorMessage(error)}.`);
  }
}
