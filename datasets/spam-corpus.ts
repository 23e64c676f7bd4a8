import { hashText } from '../shared/random/seeded.js';
import type { DenseRows } from './rows.js';

const FEATURES = 4096;

/** The hash buckets of the words in a text, in increasing order. */
export function hashWords(text: string): number[] {
  const words = text.toLowerCase().match(/[a-z0-9$']{2,}/g) ?? [];
  return [...new Set(words.map((word) => hashText(word) % FEATURES))].sort((a, b) => a - b);
}

/**
 * Encodes the embedded spam corpus. Each message is 16-bit integers: 1 if it is spam, its number of hash buckets, and
 * then the gaps between them.
 */
export function packMail(messages: readonly { spam: boolean; text: string }[]): Uint16Array {
  return Uint16Array.from(
    messages.flatMap(({ spam, text }) => {
      const buckets = hashWords(text);
      return [Number(spam), buckets.length, ...buckets.map((bucket, i) => bucket - (buckets[i - 1] ?? 0))];
    }),
  );
}

/** Decodes what `packMail` wrote. Each message becomes a unit vector that marks the hash buckets of its words. */
export function unpackMail(packed: Uint16Array): DenseRows {
  const starts: number[] = [];
  for (let start = 0; start < packed.length; start += 2 + packed[start + 1]) starts.push(start);
  return {
    source: 'The embedded e-mail corpus',
    kind: 'text',
    shape: [FEATURES],
    labels: starts.map((start) => (packed[start] ? 'spam' : 'ham')),
    write(row, target, offset) {
      const count = packed[starts[row] + 1];
      const value = 1 / Math.sqrt(count);
      for (let i = 0, index = offset; i < count; i++) {
        index += packed[starts[row] + 2 + i];
        target[index] = value;
      }
    },
  };
}
