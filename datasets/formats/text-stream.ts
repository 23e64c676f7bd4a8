import { inputError } from '../../shared/errors.js';
import { type DataFile, type NamedBytes, readDataBytes, startsWith } from '../data-file.js';
import { guardBlankText } from './blank-text.js';

/** The longest line, or quoted field, in characters. */
export const MAX_RECORD_LENGTH = 2 ** 24;

export const detectEncoding = (head: Uint8Array) =>
  startsWith(head, '\xff\xfe') ? 'utf-16le' : startsWith(head, '\xfe\xff') ? 'utf-16be' : 'utf-8';

export class NotUtf8Error extends Error {}

async function* decodeChunks(file: DataFile, encoding?: string): AsyncGenerator<string> {
  let decoder: TextDecoder | undefined;
  const decode = (chunk?: Uint8Array) => {
    try {
      return decoder?.decode(chunk, { stream: chunk !== undefined }) ?? '';
    } catch {
      throw decoder?.encoding === 'utf-8' ? new NotUtf8Error() : inputError(`${file.name} is damaged UTF-16 text.`);
    }
  };
  for await (const chunk of guardBlankText(file)) {
    decoder ??= new TextDecoder(encoding ?? detectEncoding(chunk), { fatal: true });
    const text = decode(chunk);
    if (text.includes('\0'))
      throw inputError(`${file.name} is not text, and not in a format that Covey reads. Save it as CSV in UTF-8.`);
    yield text;
  }
  yield decode();
}

/** Gives `read` a file's text in pieces. If that turns out not to be UTF-8, it starts over with Latin-1. */
export const withTextStream = <T>(file: DataFile, read: (chunks: AsyncIterable<string>) => Promise<T>): Promise<T> =>
  read(decodeChunks(file)).catch((error) => {
    if (!(error instanceof NotUtf8Error)) throw error;
    return read(decodeChunks(file, 'latin1'));
  });

/** The same text in pieces of whole lines, each of which ends in a line feed. */
export async function* chunkByLines(name: string, chunks: AsyncIterable<string>): AsyncGenerator<string> {
  const normalizeNewlines = (text: string) => text.replace(/\r\n?/g, '\n');
  let partialLine = '';
  for await (const chunk of chunks) {
    const text = partialLine + chunk;
    // A carriage return at the very end may yet be followed by its line feed.
    const end = Math.max(text.lastIndexOf('\n'), text.slice(0, -1).lastIndexOf('\r')) + 1;
    partialLine = text.slice(end);
    if (partialLine.length > MAX_RECORD_LENGTH)
      throw inputError(`${name} has a line of over ${MAX_RECORD_LENGTH} characters, which is the limit.`);
    if (end > 0) yield normalizeNewlines(text.slice(0, end));
  }
  if (partialLine) yield normalizeNewlines(`${partialLine}\n`);
}

/** V8's longest string, in characters. */
const MAX_TEXT_LENGTH = 2 ** 29 - 24;

const textTooLongError = (name: string) =>
  inputError(`${name} has over 512 MiB of text, and such a file is read whole. Use a part of it.`);

/** The bytes of a text file that will be decoded as one string. */
export async function readTextBytes(file: DataFile): Promise<NamedBytes> {
  const { name, bytes: head } = await readDataBytes(file, 2);
  const maxBytes = MAX_TEXT_LENGTH * (detectEncoding(head) === 'utf-8' ? 1 : 2);
  const content = await readDataBytes({ name, chunks: () => guardBlankText(file) }, maxBytes + 1);
  if (content.bytes.length > maxBytes) throw textTooLongError(name);
  return content;
}

export const readAllText = (file: DataFile): Promise<string> =>
  withTextStream(file, async (chunks) => {
    let text = '';
    for await (const chunk of chunks) {
      if (text.length + chunk.length > MAX_TEXT_LENGTH) throw textTooLongError(file.name);
      text += chunk;
    }
    return text;
  });
