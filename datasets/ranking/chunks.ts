import * as z from 'zod';
import { range, topKIndices } from '../../shared/math.js';

/** A token here is a run of up to 12 letters or digits, or any other sign. A model's own tokens are somewhat more. */
const TOKEN = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{N}\p{M}]{1,12}|\S/gu;

export function countTokens(text: string): number {
  let count = 0;
  for (const _ of text.matchAll(TOKEN)) count++;
  return count;
}

/** Up to the end of its first `count` tokens. */
export function truncateToTokens(text: string, count: number): string {
  let seen = 0;
  let end = 0;
  for (const match of text.matchAll(TOKEN)) {
    if (seen++ === count) break;
    end = match.index + match[0].length;
  }
  return text.slice(0, end);
}

export const chunkingSchema = z.strictObject({
  chunkTokens: z.int().min(1).max(1e6).default(128),
  overlap: z.int().min(0).default(16),
  /** How many chunks are kept. */
  top: z.int().min(1).max(1e4).default(5),
});

export type ChunkingOptions = z.output<typeof chunkingSchema>;

/** Slices of the text as it stands, which together cover all its tokens. */
export function splitIntoChunks(text: string, { chunkTokens, overlap }: ChunkingOptions): string[] {
  const tokens = [...text.matchAll(TOKEN)];
  const stride = chunkTokens - overlap;
  return range(Math.max(Math.sign(tokens.length), Math.ceil((tokens.length - overlap) / stride))).map((chunk) => {
    const last = tokens[Math.min(tokens.length, chunk * stride + chunkTokens) - 1];
    return text.slice(tokens[chunk * stride].index, last.index + last[0].length);
  });
}

/** Those with the best scores, in the document's order. */
export const selectTopChunks = (chunks: readonly string[], scores: ArrayLike<number>, top: number) =>
  topKIndices(scores, top)
    .sort((a, b) => a - b)
    .map((chunk) => chunks[chunk]);
