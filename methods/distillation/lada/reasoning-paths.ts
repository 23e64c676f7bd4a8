import * as z from 'zod';
import { MAX_CHARACTERS_PER_TOKEN, range, records, type TextRecord } from '../../index.js';

/** A model's reasoning on one sample of the pool, with its final answer. */
export interface ReasoningPath {
  readonly text: string;
  readonly finished: boolean;
}

/** One for each sample, or `null` where it was withheld. */
export type ReasoningPaths = readonly (ReasoningPath | null)[];

export function pathsField(samples: number, maxTokens: number) {
  const path = z.strictObject({ text: z.string().max(maxTokens * MAX_CHARACTERS_PER_TOKEN), finished: z.boolean() });
  return records(z.array(path.nullable()).length(samples).readonly(), { kind: 'text', maxBytes: 2 ** 28 });
}

const normalizeText = (text: string) => text.toLowerCase().replace(/\s+/g, ' ');

const recordText = ({ prompt = '', answer = '' }: TextRecord) =>
  normalizeText(`${typeof prompt === 'string' ? prompt : prompt.map(({ content }) => content).join(' ')}${answer}`);

/**
 * Withholds each path that has `length` characters in a row in common with a private record, whatever their case and spacing.
 * What also stands in the path's own public sample is no secret.
 */
export function withholdOverlaps(
  paths: readonly ReasoningPath[],
  pool: readonly TextRecord[],
  privateRecords: readonly TextRecord[],
  length: number,
): ReasoningPaths {
  const characterNgrams = (text: string) =>
    range(Math.max(0, text.length - length + 1)).map((start) => text.slice(start, start + length));
  const pathNgrams = paths.map(({ text }, sample) => {
    const publicText = recordText(pool[sample]);
    return characterNgrams(normalizeText(text)).filter((ngram) => !publicText.includes(ngram));
  });
  // The paths are indexed and the private records streamed, since those may be far larger.
  const indexed = new Set(pathNgrams.flat());
  const leaked = new Set<string>();
  for (const record of privateRecords)
    for (const ngram of characterNgrams(recordText(record))) if (indexed.has(ngram)) leaked.add(ngram);
  return paths.map((path, sample) => (pathNgrams[sample].some((ngram) => leaked.has(ngram)) ? null : path));
}
