import * as z from 'zod';
import { range, topKIndices } from '../../shared/math.js';

/**
 * An approximate token: a Chinese or Japanese character, a run of up to 12 letters or digits, or any other symbol. A
 * language model's tokenizer gives somewhat more tokens.
 */
const TOKEN = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{N}\p{M}]{1,12}|\S/gu;

export function countTokens(text: string): number {
  let count = 0;
  for (const _ of text.matchAll(TOKEN)) count++;
  return count;
}

/** Cuts a text after its first `count` tokens. */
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
  /** How many chunks are retrieved. */
  top: z.int().min(1).max(1e4).default(5),
});

export type ChunkingOptions = z.output<typeof chunkingSchema>;

/** Splits a text into overlapping slices that cover all its tokens. */
export function splitIntoChunks(text: string, { chunkTokens, overlap }: Omit<ChunkingOptions, 'top'>): string[] {
  const tokens = [...text.matchAll(TOKEN)];
  if (tokens.length === 0) return [];
  const stride = chunkTokens - overlap;
  const count = Math.max(1, Math.ceil((tokens.length - overlap) / stride));
  return range(count).map((chunk) => {
    const last = tokens[Math.min(tokens.length, chunk * stride + chunkTokens) - 1];
    return text.slice(tokens[chunk * stride].index, last.index + last[0].length);
  });
}

/** The `top` chunks with the best scores, in the document's order. */
export const selectTopChunks = (chunks: readonly string[], scores: ArrayLike<number>, top: number) =>
  topKIndices(scores, top)
    .sort((a, b) => a - b)
    .map((chunk) => chunks[chunk]);
