import * as z from 'zod';
import type { TextRecord } from '../../datasets/texts.js';
import { records } from '../../shared/fields.js';
import { range } from '../../shared/records.js';
import { MAX_CHARACTERS_PER_TOKEN } from '../common/texts.js';

/** A model's reasoning on one sample of the pool, with its final answer. */
export interface Path {
  readonly text: string;
  readonly finished: boolean;
}

/** One for each sample, or `null` where it was withheld. */
export type Paths = readonly (Path | null)[];

export function pathsField(samples: number, maxTokens: number) {
  const path = z.strictObject({ text: z.string().max(maxTokens * MAX_CHARACTERS_PER_TOKEN), finished: z.boolean() });
  return records(z.array(path.nullable()).length(samples).readonly(), { kind: 'text', maxBytes: 2 ** 28 });
}

const plain = (text: string) => text.toLowerCase().replace(/\s+/g, ' ');

const textOf = ({ prompt = '', answer = '' }: TextRecord) =>
  plain(`${typeof prompt === 'string' ? prompt : prompt.map(({ content }) => content).join(' ')}${answer}`);

/**
 * Withholds each path that has `length` characters in a row in common with a private record, whatever their case and spacing.
 * What also stands in the path's own public sample is no secret.
 */
export function withoutOverlaps(
  paths: readonly Path[],
  pool: readonly TextRecord[],
  own: readonly TextRecord[],
  length: number,
): Paths {
  const piecesOf = (text: string) =>
    range(Math.max(0, text.length - length + 1)).map((start) => text.slice(start, start + length));
  const suspects = paths.map(({ text }, sample) => {
    const known = textOf(pool[sample]);
    return piecesOf(plain(text)).filter((piece) => !known.includes(piece));
  });
  // The paths are indexed and the private records streamed, since those may be far larger.
  const [wanted, found] = [new Set(suspects.flat()), new Set<string>()];
  for (const record of own) for (const piece of piecesOf(textOf(record))) if (wanted.has(piece)) found.add(piece);
  return paths.map((path, sample) => (suspects[sample].some((piece) => found.has(piece)) ? null : path));
}
