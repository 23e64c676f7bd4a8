import { refuse } from '../../shared/fields.js';
import { fromHalf, toHalf } from '../../shared/half.js';
import type { Compression } from './options.js';

/** A vector in few bits. Each value was first divided by a scale, so that it lies in -1..1. */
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

const MAX_GAP = 2 ** 16 - 1;

/** The largest values, a word each: how many were passed over since the last, and the value in half precision. */
function sparse(share: number): Codec {
  const kept = (length: number) => Math.ceil(share * length);
  const sizeOf = (length: number) => ({ words: kept(length) + Math.floor(length / MAX_GAP), scales: 1 });
  return {
    sizeOf,
    pack(vector) {
      const sizes = vector.map(Math.abs).sort();
      const top = sizes.subarray(vector.length - kept(vector.length));
      const [least, scale] = [top[0], top.at(-1) ?? 0];
      const words = new Int32Array(sizeOf(vector.length).words);
      let [ties, count, gap] = [top.lastIndexOf(least) + 1, 0, 0];
      for (let i = 0; i < vector.length; i++) {
        const size = Math.abs(vector[i]);
        // A gap that is about to overflow is ended with whatever value stands there.
        if (gap === MAX_GAP || size > least || (size === least && size > 0 && ties-- > 0)) {
          words[count++] = (gap << 16) | toHalf(vector[i] / (scale || 1));
          gap = 0;
        } else gap++;
      }
      return { words: words.subarray(0, count), scales: Float32Array.of(scale) };
    },
    unpack({ words, scales: [scale] }, length) {
      const vector = new Float32Array(length);
      let place = -1;
      for (const word of words) {
        place += (word >>> 16) + 1;
        if (place >= length) throw refuse('its compressed values run past the end of its tensors');
        vector[place] = fromHalf(word & 0xffff) * scale;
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
