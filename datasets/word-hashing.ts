import { mix32 } from '../shared/random/seeded.js';

// Feature hashing for text columns. An exported model repeats these steps with ONNX Runtime's own operators, so they
// use only what those can do.

/**
 * The pattern of a word: a run of letters and digits, or one character of a script that has no spaces. `script` writes
 * a script's name in the target's regular expression syntax.
 */
export function wordPattern(script: (name: string) => string): string {
  const unspaced = ['Han', 'Hiragana', 'Katakana'].map((name) => `\\p{${script(name)}}`).join('');
  return `(?:[^\\P{L}${unspaced}]|[\\p{N}\\p{M}'])+|[${unspaced}]`;
}

const WORD = new RegExp(
  wordPattern((name) => `sc=${name}`),
  'gu',
);

export const splitWords = (text: string): string[] => text.match(WORD) ?? [];

/** The norm of a text's vector. At this norm, a usual learning rate suits text and scaled numbers alike. */
export const TEXT_NORM = 4;

const rotateLeft = (x: number, bits: number) => (x << bits) | (x >>> (32 - bits));

/** MurmurHash3 for 32 bits, with a seed of 0. */
export function murmur3(bytes: Uint8Array): number {
  let hash = 0;
  for (let start = 0; start < bytes.length; start += 4) {
    const block = bytes[start] | (bytes[start + 1] << 8) | (bytes[start + 2] << 16) | (bytes[start + 3] << 24);
    hash ^= Math.imul(rotateLeft(Math.imul(block, 0xcc9e2d51), 15), 0x1b873593);
    if (start + 4 <= bytes.length) hash = (Math.imul(rotateLeft(hash, 13), 5) + 0xe6546b64) | 0;
  }
  return mix32(hash ^ bytes.length);
}

const encoder = new TextEncoder();
const scratch = new Uint8Array(256);

function hashWord(word: string): number {
  const { read, written } = encoder.encodeInto(word, scratch);
  return murmur3(read === word.length ? scratch.subarray(0, written) : encoder.encode(word));
}

/** The different buckets that a text's words fall in. Letter case counts only outside ASCII. */
export function hashToBuckets(text: string, buckets: number): Set<number> {
  const words = splitWords(text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase()));
  return new Set(words.map((word) => hashWord(word) % buckets));
}
