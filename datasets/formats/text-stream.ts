import { inputError } from '../../shared/errors.js';
import type { DataFile } from '../data-file.js';
import { decodeChunks } from './text-decoding.js';

/** The longest line, or quoted field, in characters. */
export const MAX_RECORD_LENGTH = 2 ** 24;

/** A file's text in pieces of whole lines, each of which ends in a line feed. */
export async function* chunkByLines(file: DataFile): AsyncGenerator<string> {
  const normalizeNewlines = (text: string) => text.replace(/\r\n?/g, '\n');
  let partialLine = '';
  for await (const chunk of decodeChunks(file)) {
    const text = partialLine + chunk;
    // A carriage return at the very end may yet be followed by its line feed.
    const end = Math.max(text.lastIndexOf('\n'), text.slice(0, -1).lastIndexOf('\r')) + 1;
    partialLine = text.slice(end);
    if (partialLine.length > MAX_RECORD_LENGTH)
      throw inputError(`${file.name} has a line of over ${MAX_RECORD_LENGTH} characters, which is the limit.`);
    if (end > 0) yield normalizeNewlines(text.slice(0, end));
  }
  if (partialLine) yield normalizeNewlines(`${partialLine}\n`);
}

/** Visits each line that is not blank. Lines are numbered from 1. */
export async function forEachLine(file: DataFile, visit: (text: string, line: number) => void): Promise<void> {
  let line = 0;
  for await (const chunk of chunkByLines(file)) {
    for (const text of chunk.slice(0, -1).split('\n')) {
      line++;
      if (text.trim()) visit(text, line);
    }
  }
}

/** The whole text, or else at least its first `minLength` characters. */
export async function readTextHead(file: DataFile, minLength: number): Promise<string> {
  let text = '';
  for await (const chunk of decodeChunks(file)) {
    text += chunk;
    if (text.length >= minLength) break;
  }
  return text;
}

/** V8's longest string, in characters. */
const MAX_TEXT_LENGTH = 2 ** 29 - 24;

export async function readAllText(file: DataFile): Promise<string> {
  let text = '';
  for await (const chunk of decodeChunks(file)) {
    if (text.length + chunk.length > MAX_TEXT_LENGTH)
      throw inputError(`${file.name} has over 512 MiB of text, and such a file is read whole. Use a part of it.`);
    text += chunk;
  }
  return text;
}
