import { BitReader, BitWriter } from '../../shared/bits.js';
import { refuse } from '../../shared/fields.js';
import { fromHalf, toHalf } from '../../shared/half.js';
import { range } from '../../shared/records.js';
import type { Compression } from './options.js';

/** A vector in few bits, with the sizes that they are relative to. */
export interface Packed {
  readonly words: Int32Array;
  readonly scales: Float32Array;
}

export interface Codec {
  /** The lengths of a packed vector of `length` values. Only top-k may take fewer words. */
  sizeOf(length: number): Readonly<Record<keyof Packed, number>>;
  pack(vector: Float32Array): Packed;
  unpack(packed: Packed, length: number): Float32Array;
}

const largestIn = (values: Float32Array) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);

const BLOCK = 1024;

/** Every value, with a scale for each block so that one large value coarsens only its neighbours. */
function dense(
  Units: typeof Uint16Array | typeof Int8Array,
  encode: (value: number) => number,
  decode: (unit: number) => number,
): Codec {
  const sizeOf = (length: number) => ({
    words: Math.ceil((length * Units.BYTES_PER_ELEMENT) / 4),
    scales: Math.ceil(length / BLOCK),
  });
  const unitsOf = (words: Int32Array, length: number) =>
    new Units(words.buffer as ArrayBuffer, words.byteOffset, length);
  return {
    sizeOf,
    pack(vector) {
      const size = sizeOf(vector.length);
      const scales = new Float32Array(size.scales).map((_, i) =>
        largestIn(vector.subarray(i * BLOCK, (i + 1) * BLOCK)),
      );
      const words = new Int32Array(size.words);
      const units = unitsOf(words, vector.length);
      for (let i = 0; i < vector.length; i++) units[i] = encode(vector[i] / (scales[Math.floor(i / BLOCK)] || 1));
      return { words, scales };
    },
    unpack({ words, scales }, length) {
      if (words.length !== sizeOf(length).words) throw refuse('its compressed values do not fill its tensors');
      const units = unitsOf(words, length);
      return new Float32Array(length).map((_, i) => decode(units[i]) * scales[Math.floor(i / BLOCK)]);
    },
  };
}

const [VALUE_BITS, TOP_LEVEL] = [6, 31];
/** The largest value over the least that is sent. It keeps neighbouring levels within a third of each other. */
const MAX_SPAN = 4096;

/** The largest values. Each is its distance from the last, its sign, and one of 32 sizes that rise by a constant factor. */
function sparse(share: number): Codec {
  const kept = (length: number) => Math.ceil(share * length);
  // Distances take the most bits when they are all equal.
  const sizeOf = (length: number) => ({
    words: Math.ceil((kept(length) * (2 * Math.log2(length / kept(length) || 1) + 1 + VALUE_BITS)) / 32) + 1,
    scales: 2,
  });
  return {
    sizeOf,
    pack(vector) {
      const top = vector
        .map(Math.abs)
        .sort()
        .subarray(vector.length - kept(vector.length));
      const largest = top.at(-1) ?? 0;
      const least = Math.max(top[0] ?? 0, Math.fround(largest / MAX_SPAN));
      const bits = new BitWriter(sizeOf(vector.length).words);
      const levelsPerLog = TOP_LEVEL / Math.log(largest / least);
      let ties = top.filter((size) => size === least).length;
      let last = -1;
      for (let i = 0; least > 0 && i < vector.length; i++) {
        const size = Math.abs(vector[i]);
        if (size < least || (size === least && ties-- <= 0)) continue;
        bits.writeGamma(i - last);
        bits.write(2 * (Math.round(Math.log(size / least) * levelsPerLog) || 0) + Number(vector[i] < 0), VALUE_BITS);
        last = i;
      }
      return { words: bits.words, scales: Float32Array.of(least, largest) };
    },
    unpack({ words, scales: [least, largest] }, length) {
      const vector = new Float32Array(length);
      const bits = new BitReader(words);
      const values = range(2 ** VALUE_BITS).map(
        (code) => (code % 2 ? -least : least) * (largest / least) ** ((code >> 1) / TOP_LEVEL),
      );
      for (let place = -1, gap = bits.readGamma(); gap; gap = bits.readGamma()) {
        place += gap;
        if (place >= length) throw refuse('its compressed values run past the end of its tensors');
        vector[place] = values[bits.read(VALUE_BITS)];
      }
      return vector;
    },
  };
}

export function codecFor(options: Compression): Codec {
  if (options.name === 'top-k') return sparse(options.share);
  if (options.name === 'fp16') return dense(Uint16Array, toHalf, fromHalf);
  return dense(
    Int8Array,
    (value) => Math.round(127 * value),
    (unit) => unit / 127,
  );
}
