import { inputError } from '../../shared/errors.js';
import type { DataFile } from '../data-file.js';

const CONTENT = 0;
const LINE_BREAK = 1;
/** Spaces, and the punctuation of empty cells and records. A zero is half of a character in UTF-16. */
const FILLER = 2;

const BYTE_KINDS = new Uint8Array(256);
for (const character of '\r\n') BYTE_KINDS[character.charCodeAt(0)] = LINE_BREAK;
for (const character of '\0\t\v\f ,;"[]{}') BYTE_KINDS[character.charCodeAt(0)] = FILLER;

/**
 * How many such bytes any file may have, and how many more for each byte of content. The first leaves room for the
 * million empty rows that a spreadsheet may export, and the second for wide and sparse tables.
 */
const MAX_LINE_BREAKS = { base: 2 ** 22, perContentByte: 8 };
const MAX_FILLER = { base: 2 ** 26, perContentByte: 1000 };

function countKinds(chunk: Uint8Array, counts: Float64Array): void {
  for (let i = 0; i < chunk.length; i++) counts[BYTE_KINDS[chunk[i]]]++;
}

/**
 * Passes on a text file's bytes, and stops with an error once they are nearly all blank. Gigabytes of blank lines fit
 * in a small gzip file, and would take minutes to skip.
 */
export async function* guardBlankText(file: DataFile): AsyncGenerator<Uint8Array> {
  const counts = new Float64Array(3);
  const exceeds = (kind: number, { base, perContentByte }: typeof MAX_FILLER) =>
    counts[kind] > base + perContentByte * counts[CONTENT];
  for await (const chunk of file.chunks()) {
    countKinds(chunk, counts);
    if (exceeds(LINE_BREAK, MAX_LINE_BREAKS) || exceeds(FILLER, MAX_FILLER))
      throw inputError(`${file.name} has millions of blank lines or empty cells, and little else. Remove them.`);
    yield chunk;
  }
}
