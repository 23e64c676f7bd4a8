import { open } from 'node:fs/promises';
import { inputError, messageOf } from '../errors.js';
import { dataStartOf, decodeHeader } from '../safetensors.js';
import { arrayTypes, countOf, type HostTensor, type MappedTensor, withData } from '../tensor.js';
import { statInput } from './files.js';

/** The most that one read of a file may ask for. */
const MAX_READ_BYTES = 2 ** 30;
/** The format's own limit. */
const MAX_HEADER_BYTES = 100e6;

export async function readRange(path: string, start: number, end: number): Promise<Uint8Array<ArrayBuffer>> {
  const bytes = new Uint8Array(end - start);
  const file = await open(path);
  try {
    for (let done = 0; done < bytes.length; ) {
      const { bytesRead } = await file.read(bytes, done, Math.min(bytes.length - done, MAX_READ_BYTES), start + done);
      if (bytesRead === 0) throw inputError(`${path} ends too soon.`);
      done += bytesRead;
    }
  } finally {
    await file.close();
  }
  return bytes;
}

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
