import { BitReader, BitWriter } from '../../shared/bit-stream.js';
import { range } from '../../shared/math.js';
import { fromFloat16, toFloat16 } from '../../shared/tensor/float16.js';
import { refuse } from '../fields.js';
import type { CompressionOptions } from './options.js';

/** A quantised vector: its codes packed into words, and the scales that the codes are relative to. */
export interface PackedVector {
  readonly words: Int32Array;
  readonly scales: Float32Array;
}

export interface CompressionCodec {
  /** The lengths of a packed vector of `length` values. Only top-k may take fewer words. */
  packedSize(length: number): Readonly<Record<keyof PackedVector, number>>;
  pack(vector: Float32Array): PackedVector;
  unpack(packed: PackedVector, length: number): Float32Array;
}

const maxAbs = (values: Float32Array) => values.reduce((max, value) => Math.max(max, Math.abs(value)), 0);

const BLOCK_SIZE = 1024;

/** Quantises every value, with a scale for each block so that one large value coarsens only its neighbours. */
function createDenseCodec(
  Units: typeof Uint16Array | typeof Int8Array,
  encode: (value: number) => number,
  decode: (unit: number) => number,
): CompressionCodec {
  const packedSize = (length: number) => ({
    words: Math.ceil((length * Units.BYTES_PER_ELEMENT) / 4),
    scales: Math.ceil(length / BLOCK_SIZE),
  });
  const viewUnits = (words: Int32Array, length: number) =>
    new Units(words.buffer as ArrayBuffer, words.byteOffset, length);
  return {
    packedSize,
    pack(vector) {
      const size = packedSize(vector.length);
      const scales = new Float32Array(size.scales).map((_, i) =>
        maxAbs(vector.subarray(i * BLOCK_SIZE, (i + 1) * BLOCK_SIZE)),
      );
      const words = new Int32Array(size.words);
      const units = viewUnits(words, vector.length);
      for (let i = 0; i < vector.length; i++) units[i] = encode(vector[i] / (scales[Math.floor(i / BLOCK_SIZE)] || 1));
      return { words, scales };
    },
    unpack({ words, scales }, length) {
      if (words.length !== packedSize(length).words) throw refuse('its compressed values do not fill its tensors');
      const units = viewUnits(words, length);
      return new Float32Array(length).map((_, i) => decode(units[i]) * scales[Math.floor(i / BLOCK_SIZE)]);
    },
  };
}

const VALUE_BITS = 6;
const TOP_LEVEL = 31;
/** The largest magnitude over the smallest that is sent. It keeps neighbouring levels within a third of each other. */
const MAX_DYNAMIC_RANGE = 4096;

/**
 * Keeps the `fraction` of values with the largest magnitudes. Each is coded as its distance from the previous one (Elias
 * gamma), its sign, and one of 32 magnitudes that rise by a constant factor.
 */
function createTopKCodec(fraction: number): CompressionCodec {
  const countKept = (length: number) => Math.ceil(fraction * length);
  // Distances take the most bits when they are all equal.
  const packedSize = (length: number) => ({
    words: Math.ceil((countKept(length) * (2 * Math.log2(length / countKept(length) || 1) + 1 + VALUE_BITS)) / 32) + 1,
    scales: 2,
  });
  return {
    packedSize,
    pack(vector) {
      const top = vector
        .map(Math.abs)
        .sort()
        .subarray(vector.length - countKept(vector.length));
      const largest = top.at(-1) ?? 0;
      const smallest = Math.max(top[0] ?? 0, Math.fround(largest / MAX_DYNAMIC_RANGE));
      const bits = new BitWriter(packedSize(vector.length).words);
      const levelsPerLog = TOP_LEVEL / Math.log(largest / smallest);
      // Of the values that tie for the smallest kept magnitude, only the first so many fit.
      let tiesLeft = top.filter((magnitude) => magnitude === smallest).length;
      let lastIndex = -1;
      for (let i = 0; smallest > 0 && i < vector.length; i++) {
        const magnitude = Math.abs(vector[i]);
        if (magnitude < smallest) continue;
        if (magnitude === smallest) {
          if (tiesLeft === 0) continue;
          tiesLeft--;
        }
        const level = Math.round(Math.log(magnitude / smallest) * levelsPerLog) || 0;
        bits.writeGamma(i - lastIndex);
        bits.write(2 * level + Number(vector[i] < 0), VALUE_BITS);
        lastIndex = i;
      }
      return { words: bits.words, scales: Float32Array.of(smallest, largest) };
    },
    unpack({ words, scales: [smallest, largest] }, length) {
      const vector = new Float32Array(length);
      const bits = new BitReader(words);
      const values = range(2 ** VALUE_BITS).map(
        (code) => (code % 2 ? -smallest : smallest) * (largest / smallest) ** ((code >> 1) / TOP_LEVEL),
      );
      for (let index = -1, gap = bits.readGamma(); gap; gap = bits.readGamma()) {
        index += gap;
        if (index >= length) throw refuse('its compressed values run past the end of its tensors');
        vector[index] = values[bits.read(VALUE_BITS)];
      }
      return vector;
    },
  };
}

export function createCodec(options: CompressionOptions): CompressionCodec {
  if (options.name === 'top-k') return createTopKCodec(options.share);
  if (options.name === 'fp16') return createDenseCodec(Uint16Array, toFloat16, fromFloat16);
  return createDenseCodec(
    Int8Array,
    (value) => Math.round(127 * value),
    (unit) => unit / 127,
  );
}
