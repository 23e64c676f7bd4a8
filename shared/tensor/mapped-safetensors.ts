// How frozen weights lie in a safetensors file. A quantised matrix is two of its entries: U8 codes under the matrix's name,
// and F32 scales beside them.
import { BITS_PER_VALUE, type CompactEncoding, QUANTIZATION_BLOCK, type QuantizedType } from './compact.js';
import type { EntrySpec, SafetensorsEntry } from './safetensors.js';
import type { MappedTensor, MappedTensors } from './tensor.js';

const SCALES_SUFFIX = '.scales';

const HALF_ENCODINGS: Readonly<Record<string, CompactEncoding>> = {
  F16: { name: 'float16' },
  BF16: { name: 'bfloat16' },
};

/** The entries of a quantised matrix: its codes, and then its scales. */
export const listQuantizedEntries = (
  name: string,
  [rows, columns]: readonly number[],
  type: QuantizedType,
): EntrySpec[] => [
  { name, dtype: 'U8', shape: [rows, (columns * BITS_PER_VALUE[type]) / 8] },
  { name: name + SCALES_SUFFIX, dtype: 'F32', shape: [rows, columns / QUANTIZATION_BLOCK] },
];

/** A file's weights, as references into it. */
export function toMappedTensors(file: string, entries: readonly SafetensorsEntry[]): MappedTensors {
  const entriesByName = new Map(entries.map((entry) => [entry.name, entry]));
  const tensors: Record<string, MappedTensor> = {};
  for (const { name, dtype, shape, start } of entries) {
    if (name.endsWith(SCALES_SUFFIX)) continue;
    const tensor = { dtype: 'float32', shape, role: 'frozen', file, offset: start } as const;
    const scales = entriesByName.get(name + SCALES_SUFFIX);
    if (scales) {
      const columns = scales.shape[1] * QUANTIZATION_BLOCK;
      const encoding = { name: columns === shape[1] ? 'int8' : 'int4', scalesOffset: scales.start } as const;
      tensors[name] = { ...tensor, shape: [shape[0], columns], encoding };
    } else {
      tensors[name] = dtype === 'F32' ? tensor : { ...tensor, encoding: HALF_ENCODINGS[dtype] };
    }
  }
  return tensors;
}
