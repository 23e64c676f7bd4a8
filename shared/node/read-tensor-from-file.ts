import { arrayTypes, countBytes, type HostTensor, type MappedTensor, withData } from '../tensor/tensor.js';
import { readRange } from './files.js';

export async function readMappedTensor(tensor: MappedTensor): Promise<HostTensor> {
  const { buffer } = await readRange(tensor.file, tensor.offset, tensor.offset + countBytes(tensor));
  return withData(tensor, new arrayTypes[tensor.dtype](buffer));
}
