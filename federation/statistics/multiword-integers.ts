import { range, total } from '../../shared/math.js';

// Integers of any size, cut into 16-bit words that are small enough to be summed one by one. Carries wait until the end.

export const WORD_BITS = 16;
/** The most words that can be added within an int32. */
export const MAX_SUMMANDS = 2 ** (31 - WORD_BITS) - 1;

/** The number of words in each number of a record. A number's total must fit them too, with its sign. */
export type WordWidths<Name extends string> = Readonly<Record<Name, number>>;

export const countWords = (widths: WordWidths<string>) => total(Object.values(widths));

export function toMultiword<Name extends string>(
  records: readonly Record<Name, bigint>[],
  widths: WordWidths<Name>,
): Int32Array {
  const words = new Int32Array(records.length * countWords(widths));
  let start = 0;
  for (const record of records) {
    for (const name in widths) {
      let remaining = BigInt.asUintN(widths[name] * WORD_BITS, record[name]);
      for (let i = start; remaining > 0n; i++, remaining >>= BigInt(WORD_BITS))
        words[i] = Number(BigInt.asUintN(WORD_BITS, remaining));
      start += widths[name];
    }
  }
  return words;
}

export function fromMultiword<Name extends string>(
  words: ArrayLike<number>,
  widths: WordWidths<Name>,
): Record<Name, bigint>[] {
  let start = 0;
  return range(words.length / countWords(widths)).map(() => {
    const record = {} as Record<Name, bigint>;
    for (const name in widths) {
      let value = 0n;
      for (let i = start + widths[name] - 1; i >= start; i--) value = (value << BigInt(WORD_BITS)) + BigInt(words[i]);
      record[name] = BigInt.asIntN(widths[name] * WORD_BITS, value);
      start += widths[name];
    }
    return record;
  });
}
