import { BITS_PER_VALUE, QUANTIZATION_BLOCK, type QuantizedType, type QuantizedValues } from './compact.js';

/** The levels onto which a 4-bit block's largest value is tried. Past -8 it is clipped, and the other values get finer steps. */
const INT4_PEAK_LEVELS = [-8, -7, -7.5, -8.5];

/** The value of largest magnitude, with its sign. */
function findPeak(values: Float32Array, start: number): number {
  let peak = 0;
  for (let i = start; i < start + QUANTIZATION_BLOCK; i++) if (Math.abs(values[i]) > Math.abs(peak)) peak = values[i];
  return peak;
}

/** The unsigned code nearest to `level`. `zero` is the code of level 0, and half of the number of codes. */
function toCode(level: number, zero: number): number {
  // Integer masks clamp the code, since a branch here is mispredicted often.
  const code = (level + zero + 0.5) | 0;
  const excess = (code & ~(code >> 31)) - (2 * zero - 1);
  return 2 * zero - 1 + (excess & (excess >> 31));
}

/** Rounds the block at each of `INT4_PEAK_LEVELS`, fits a scale to each rounding by least squares, and gives the best. */
function searchInt4Scale(values: Float32Array, start: number, peak: number): number {
  let bestScale = 0;
  let bestFit = 0;
  for (const peakLevel of INT4_PEAK_LEVELS) {
    const levelsPerUnit = peakLevel / peak;
    let valuesByLevels = 0;
    let squaredLevels = 0;
    for (let i = start; i < start + QUANTIZATION_BLOCK; i++) {
      const level = toCode(values[i] * levelsPerUnit, 8) - 8;
      valuesByLevels += values[i] * level;
      squaredLevels += level * level;
    }
    // The squared error is the block's sum of squares less this.
    const fit = valuesByLevels ** 2 / squaredLevels;
    if (fit > bestFit) {
      bestFit = fit;
      bestScale = valuesByLevels / squaredLevels;
    }
  }
  return bestScale;
}

/**
 * The inverse of `dequantize`, for finite values in whole blocks. There is one more negative level than there are positive
 * ones, so a scale takes the sign that puts its block's largest value there, as in llama.cpp's Q4_0.
 */
export function quantize(values: Float32Array, type: QuantizedType): QuantizedValues {
  const isInt4 = type === 'int4';
  const codes = new Uint8Array((values.length * BITS_PER_VALUE[type]) / 8);
  const scales = new Float32Array(values.length / QUANTIZATION_BLOCK);
  for (let block = 0; block < scales.length; block++) {
    const start = block * QUANTIZATION_BLOCK;
    const end = start + QUANTIZATION_BLOCK;
    const peak = findPeak(values, start);
    if (peak !== 0) scales[block] = isInt4 ? searchInt4Scale(values, start, peak) : peak / -128;
    const levelsPerUnit = scales[block] === 0 ? 0 : 1 / scales[block];
    if (isInt4) {
      for (let i = start; i < end; i += 2)
        codes[i >> 1] = toCode(values[i] * levelsPerUnit, 8) | (toCode(values[i + 1] * levelsPerUnit, 8) << 4);
    } else {
      for (let i = start; i < end; i++) codes[i] = toCode(values[i] * levelsPerUnit, 128);
    }
  }
  return { codes, scales };
}
