// The one place where a user's bytes become text, by the Encoding Standard's decoder. The encoding is that of the
// byte-order mark, or else the job's, or else the one that jschardet names.
import { inputError } from '../../shared/errors.js';
import { concatBytes } from '../../shared/tensor/safetensors.js';
import type { DataFile } from '../data-file.js';
import { guardBlankText } from './blank-text.js';

/** Left to choose among all encodings, the detector takes a short Latin-1 table for Hebrew or Chinese. */
const DETECTED_ENCODINGS = ['utf-8', 'utf-16le', 'utf-16be', 'windows-1252'];
const SAMPLE_BYTES = 2 ** 16;

const notTextError = (name: string) =>
  inputError(
    `${name} is not text, and not in a format that Covey reads. Save it as CSV in UTF-8, or set data.encoding.`,
  );

/** Node 20's own TextDecoder takes Windows-1252 for ISO 8859-1 in some calls, and so loses `€` and `’`. */
const loadEncodingStandard = () => import('@exodus/bytes/encoding.js');

async function detectEncoding(name: string, sample: Uint8Array): Promise<string> {
  const { detect } = await import('jschardet');
  const { encoding } = detect(sample, { detectEncodings: DETECTED_ENCODINGS });
  if (!encoding) throw notTextError(name);
  // It writes Python's `utf-16-le` for the standard's `utf-16le`.
  return encoding.toLowerCase().replace('16-', '16');
}

/** Returns a function that decodes a stream's next chunk, or ends the stream if it gets none. */
async function createDecoder(encoding: string, fatal = true): Promise<(chunk?: Uint8Array) => string> {
  const { TextDecoder, normalizeEncoding } = await loadEncodingStandard();
  if ([null, 'replacement'].includes(normalizeEncoding(encoding)))
    throw inputError(`data.encoding: "${encoding}" is not a known encoding. Try utf-8, windows-1252 or shift_jis.`);
  const decoder = new TextDecoder(encoding, { fatal });
  return (chunk) => decoder.decode(chunk, { stream: chunk !== undefined });
}

const countMatches = (text: string, pattern: RegExp) => text.match(pattern)?.length ?? 0;

/** The line of the first byte that is not valid in `encoding`. */
async function findInvalidLine(file: DataFile, encoding: string): Promise<number> {
  const ahead = await createDecoder(encoding);
  const behind = await createDecoder(encoding);
  let line = 1;
  let lastCharacter = '';
  const countLines = (bytes: Uint8Array) => {
    const text = lastCharacter + behind(bytes);
    line += countMatches(text, /\r\n?|\n/g) - countMatches(lastCharacter, /[\r\n]/g);
    lastCharacter = text.slice(-1);
  };
  for await (const chunk of file.chunks()) {
    // A decoder does not say where it failed, so a second one takes the failing chunk a byte at a time.
    if (succeeds(() => ahead(chunk))) countLines(chunk);
    else if (chunk.some((_, i) => !succeeds(() => countLines(chunk.subarray(i, i + 1))))) break;
  }
  return line;
}

function succeeds(decode: () => unknown): boolean {
  try {
    decode();
    return true;
  } catch {
    return false;
  }
}

async function invalidTextError(file: DataFile, encoding: string) {
  const line = await findInvalidLine(file, encoding);
  return inputError(
    `${file.name}, line ${line}: this is not valid ${encoding.toUpperCase()} text. Correct it, or save the file as UTF-8. For data, data.encoding can name another encoding.`,
  );
}

/**
 * Every byte is valid in Windows-1252, so UTF-8 with a stray byte would pass for it, and `Zürich` become `ZÃ¼rich`.
 * This refuses a file in which at least as many characters are well-formed UTF-8 as are not.
 */
async function* refuseDamagedUtf8(file: DataFile, chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const decode = await createDecoder('utf-8', false);
  let wellFormed = 0;
  let stray = 0;
  for await (const chunk of chunks) {
    const text = decode(chunk);
    wellFormed += countMatches(text, /[\u0080-\ufffc]/g);
    stray += countMatches(text, /\ufffd/g);
    yield chunk;
  }
  if (wellFormed >= Math.max(1, stray)) throw await invalidTextError(file, 'utf-8');
}

/** The position of the first byte that is not ASCII text, or -1. */
function findNonAscii(bytes: Uint8Array): number {
  for (let i = 0; i < bytes.length; i++) if (bytes[i] === 0 || bytes[i] > 0x7f) return i;
  return -1;
}

async function* decodeStrictly(file: DataFile, chunks: AsyncIterable<Uint8Array>, encoding: string) {
  const decodeChunk = await createDecoder(encoding);
  const decode = async (chunk?: Uint8Array) => {
    let text: string;
    try {
      text = decodeChunk(chunk);
    } catch {
      throw await invalidTextError(file, encoding);
    }
    if (text.includes('\0')) throw notTextError(file.name);
    return text;
  };
  for await (const chunk of chunks) yield await decode(chunk);
  yield await decode();
}

/** A file's text, in pieces. A byte that is not valid in the file's encoding is an error, with its line. */
export async function* decodeChunks(file: DataFile): AsyncGenerator<string> {
  const chunks = guardBlankText(file);
  let isFirstChunk = true;
  for await (const chunk of chunks) {
    // ASCII says nothing about the encoding, so the detector's sample starts where it ends. Most files load no library.
    const asciiLength = file.encoding ? 0 : findNonAscii(chunk);
    if (asciiLength < 0) {
      isFirstChunk = false;
      yield new TextDecoder().decode(chunk);
      continue;
    }
    // UTF-16 comes in pairs of bytes.
    const sampleStart = asciiLength - (asciiLength % 2);
    const head = await extendChunk(chunk, chunks, sampleStart + SAMPLE_BYTES);
    const rest = prepend(head, chunks);
    const { getBOMEncoding } = await loadEncodingStandard();
    const stated = (isFirstChunk && getBOMEncoding(head)) || file.encoding;
    if (stated) return yield* decodeStrictly(file, rest, stated);
    const detected = await detectEncoding(file.name, head.subarray(sampleStart, sampleStart + SAMPLE_BYTES));
    return yield* decodeStrictly(file, detected === 'windows-1252' ? refuseDamagedUtf8(file, rest) : rest, detected);
  }
}

async function extendChunk(first: Uint8Array, later: AsyncIterator<Uint8Array>, minBytes: number): Promise<Uint8Array> {
  const chunks = [first];
  for (let size = first.length; size < minBytes; ) {
    const { done, value } = await later.next();
    if (done) break;
    chunks.push(value);
    size += value.length;
  }
  return concatBytes(chunks);
}

async function* prepend(first: Uint8Array, later: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  yield first;
  yield* later;
}
