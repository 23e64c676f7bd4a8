import { arrayTypes, countOf, type HostTensor, type MappedTensor, withData } from '../tensor.js';
import { readRange } from './files.js';

export async function readMapped(tensor: MappedTensor): Promise<HostTensor> {
  const { buffer } = await readRange(tensor.file, tensor.offset, tensor.offset + 4 * countOf(tensor.shape));
  return withData(tensor, new arrayTypes[tensor.dtype](buffer));
}
