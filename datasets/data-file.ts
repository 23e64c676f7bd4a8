import { inputError } from '../shared/errors.js';
import { concatBytes } from '../shared/tensor/safetensors.js';

/** Data is held in memory. This bounds a file, compressed or not, and any size that a header claims. */
export const MAX_DATA_BYTES = 2 ** 32 - 1;

export function checkSize(bytes: number, what: string): void {
  if (bytes <= MAX_DATA_BYTES) return;
  const gibibytes = (bytes / 2 ** 30).toLocaleString('en', { maximumSignificantDigits: 3 });
  throw inputError(`${what} comes to ${gibibytes} GiB or more, and the limit is 4 GiB. Use a part of it.`);
}

/** A user's file, on disk or in memory. */
export interface DataFile {
  readonly name: string;
  /** Its size in bytes as it is stored, if that is known. */
  readonly size?: number;
  /** The encoding of its text, if that is known. */
  readonly encoding?: string;
  /** Its content from the start, unpacked if it is gzipped. */
  chunks(): AsyncIterable<Uint8Array>;
}

export interface NamedBytes {
  readonly name: string;
  readonly bytes: Uint8Array;
  /** The encoding of its text, if that is known. */
  readonly encoding?: string;
}

/** The file, to be read in the job's `data.encoding` unless its own is known. */
export const withEncoding = <File extends DataFile>(file: File, encoding: string | undefined): File => ({
  ...file,
  encoding: file.encoding ?? encoding,
});

export const startsWith = (bytes: Uint8Array, magic: string) =>
  [...magic].every((letter, i) => bytes[i] === letter.charCodeAt(0));

export const isGzipped = (head: Uint8Array) => startsWith(head, '\x1f\x8b');

/**
 * Passes on a gzip file's decompressed chunks, and throws an input error if it is damaged or exceeds the size limit.
 */
export async function* guardDecompression(name: string, chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let size = 0;
  try {
    for await (const chunk of chunks) {
      size += chunk.length;
      if (size > MAX_DATA_BYTES) break;
      yield chunk;
    }
  } catch {
    throw inputError(`${name} is a damaged gzip file, or is cut short. Fetch or pack it again.`);
  }
  checkSize(size, `${name}, unpacked,`);
}

const CHUNK_BYTES = 2 ** 20;

export const inMemoryFile = ({ name, bytes, encoding }: NamedBytes): DataFile => ({
  name,
  encoding,
  size: bytes.length,
  async *chunks() {
    if (isGzipped(bytes)) {
      const compressed = new Blob([bytes as Uint8Array<ArrayBuffer>]).stream();
      const reader = compressed.pipeThrough(new DecompressionStream('gzip')).getReader();
      // Safari's streams are not iterable.
      const iterator = { next: () => reader.read() as Promise<IteratorResult<Uint8Array>> };
      return yield* guardDecompression(name, { [Symbol.asyncIterator]: () => iterator });
    }
    for (let start = 0; start < bytes.length; start += CHUNK_BYTES) yield bytes.subarray(start, start + CHUNK_BYTES);
  },
});

/** Formats that compress their own content, such as Parquet and PNG, shrink far less than this under gzip. */
const MAX_GZIP_RATIO = 100;
const ALWAYS_UNPACKED_BYTES = 2 ** 26;

/** The whole content of a file whose start does not say how long it is. */
export async function readUnsizedBytes(file: DataFile): Promise<NamedBytes> {
  const maxBytes = Math.max(ALWAYS_UNPACKED_BYTES, MAX_GZIP_RATIO * (file.size ?? Infinity));
  const content = await readDataBytes(file, maxBytes + 1);
  if (content.bytes.length > maxBytes)
    throw inputError(
      `${file.name} unpacks to over ${MAX_GZIP_RATIO} times its size. If that is right, unpack it first.`,
    );
  return content;
}

/** The whole content, or else at least its first `minBytes` bytes. */
export async function readDataBytes(file: DataFile, minBytes = Infinity): Promise<NamedBytes> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of file.chunks()) {
    chunks.push(chunk);
    size += chunk.length;
    if (size >= minBytes) break;
  }
  return { name: file.name, bytes: concatBytes(chunks) };
}
