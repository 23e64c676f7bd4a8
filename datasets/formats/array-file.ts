import { inputError } from '../../shared/errors.js';
import { checkSize, type DataFile, type NamedBytes, readDataBytes, startsWith } from '../data-file.js';
import { measureIdx, parseIdx } from './idx.js';
import type { NdArray } from './nd-array.js';
import { MAX_HEADER_BYTES, measureNpy, parseNpy } from './numpy.js';

const isNpy = ({ name, bytes }: NamedBytes) => startsWith(bytes, '\x93') || /\.npy(\.gz)?$/i.test(name);

/** Parses an `.npy` or IDX file. */
export const parseArray = (content: NamedBytes): NdArray => (isNpy(content) ? parseNpy(content) : parseIdx(content));

/** Reads an `.npy` or IDX file that may be compressed, and unpacks no more of it than its header promises. */
export async function readArrayStream(file: DataFile, format?: 'npy'): Promise<NdArray> {
  const { name } = file;
  const head = await readDataBytes(file, MAX_HEADER_BYTES);
  const promisedBytes = format === 'npy' || isNpy(head) ? measureNpy(head) : measureIdx(head);
  checkSize(promisedBytes, `By its header, ${name}`);
  const bytes = new Uint8Array(promisedBytes);
  let size = 0;
  for await (const chunk of file.chunks()) {
    if (size + chunk.length > promisedBytes)
      throw inputError(`${name} is damaged: by its header it has ${promisedBytes} bytes, and it holds more.`);
    bytes.set(chunk, size);
    size += chunk.length;
  }
  return parseArray({ name, bytes: bytes.subarray(0, size) });
}
