import { range } from '../../shared/math.js';
import { float32, type HostTensor, type TensorData } from '../../shared/tensor/tensor.js';
import { PADDING_ID } from './network.js';

export const countTokens = (ids: TensorData) => (ids.includes(PADDING_ID) ? ids.indexOf(PADDING_ID) : ids.length);

/** A batch of token ids without the columns that are padding in every row. */
export function trimPadding({ data, shape: [rows, time] }: HostTensor): HostTensor {
  const lengths = range(rows).map((row) => countTokens(data.subarray(row * time, (row + 1) * time)));
  const longest = Math.max(1, ...lengths);
  const trimmed = new Float32Array(rows * longest);
  for (const row of range(rows)) trimmed.set(data.subarray(row * time, row * time + longest), row * longest);
  return float32(trimmed, [rows, longest]);
}
