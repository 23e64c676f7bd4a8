// Frozen weights that are stored in fewer than 32 bits. Steps see them as float32.
import { fromFloat16 } from './float16.js';

/** The number of consecutive values in a row that share a scale. */
export const QUANTIZATION_BLOCK = 32;

/**
 * How a mapped tensor's values lie in its file. A quantised tensor is a matrix whose rows are whole blocks. Its values are
 * `(code - 2^(bits - 1)) * scale`, with unsigned codes in row-major order, the low half of a byte first, and one float32
 * scale for each block from byte `scalesOffset` on. That is the layout of ONNX Runtime's `MatMulNBits`.
 */
export type CompactEncoding =
  { readonly name: 'float16' | 'bfloat16' } | { readonly name: QuantizedType; readonly scalesOffset: number };

export type QuantizedType = 'int8' | 'int4';

export const BITS_PER_VALUE = { float16: 16, bfloat16: 16, int8: 8, int4: 4 } as const;

export interface QuantizedValues {
  readonly codes: Uint8Array;
  readonly scales: Float32Array;
}

export function dequantize({ codes, scales }: QuantizedValues, type: QuantizedType): Float32Array {
  const values = new Float32Array(scales.length * QUANTIZATION_BLOCK);
  for (let i = 0; i < values.length; i++) {
    const level = type === 'int8' ? codes[i] - 128 : ((codes[i >> 1] >> (4 * (i & 1))) & 15) - 8;
    values[i] = level * scales[Math.floor(i / QUANTIZATION_BLOCK)];
  }
  return values;
}

const widenedValues = new Map<string, Float32Array>();

/** Converts 16-bit floats to float32, exactly. A bfloat16 is the top half of a float32. */
export function widenHalves(halves: Uint16Array, type: 'float16' | 'bfloat16'): Float32Array {
  const table =
    widenedValues.get(type) ??
    (type === 'float16'
      ? new Float32Array(2 ** 16).map((_, bits) => fromFloat16(bits))
      : new Float32Array(new Uint32Array(2 ** 16).map((_, bits) => bits << 16).buffer));
  widenedValues.set(type, table);
  const values = new Float32Array(halves.length);
  for (let i = 0; i < values.length; i++) values[i] = table[halves[i]];
  return values;
}
