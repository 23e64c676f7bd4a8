import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { inputError } from '../../shared/errors.js';
import { describeFileError, readInput, readRange, statInput } from '../../shared/node/files.js';
import {
  checkSize,
  type DataFile,
  guardDecompression,
  inMemoryFile,
  isGzipped,
  type NamedBytes,
  readUnsizedBytes,
  withEncoding,
} from '../data-file.js';
import { readAllText } from '../formats/text-stream.js';

const CHUNK_BYTES = 2 ** 20;

export interface DiskFile extends DataFile {
  /** In bytes on disk, before decompression. */
  readonly size: number;
  readonly gzipped: boolean;
}

const openStream = (path: string) => createReadStream(path, { highWaterMark: CHUNK_BYTES });

export async function openFile(name: string): Promise<DiskFile> {
  const stats = await statInput(name);
  if (!stats.isFile())
    throw inputError(`Cannot read ${name}: it is ${stats.isDirectory() ? 'a folder' : 'no regular file'}.`);
  const { size } = stats;
  checkSize(size, name);
  const head = await readRange(name, 0, Math.min(size, 2)).catch((error) => {
    throw inputError(`Cannot read ${name}: ${describeFileError(error)}.`);
  });
  const gzipped = isGzipped(head);
  const openGunzipStream = () => pipeline(openStream(name), createGunzip({ chunkSize: CHUNK_BYTES }), () => {});
  return {
    name,
    size,
    gzipped,
    chunks: () => (gzipped ? guardDecompression(name, openGunzipStream()) : openStream(name)),
  };
}

export const readWholeFile = async (file: DiskFile): Promise<NamedBytes> =>
  file.gzipped ? readUnsizedBytes(file) : { name: file.name, bytes: await readRange(file.name, 0, file.size) };

export const readMaybeGzipped = async (name: string): Promise<NamedBytes> => readWholeFile(await openFile(name));

/** The text of a job, a policy or another small file. It may be a pipe. */
export const readInputText = async (name: string): Promise<string> =>
  readAllText(inMemoryFile({ name, bytes: await readInput(name) }));

/** Opens files, and keeps a digest of all that they hold. */
export class HashingOpener {
  readonly #hash = createHash('sha256');
  /** The absolute path of each file that was opened. */
  readonly paths = new Set<string>();

  /** `encoding` is the job's `data.encoding`. */
  constructor(private readonly encoding?: string) {}

  async open(name: string): Promise<DiskFile> {
    const file = await openFile(name);
    for await (const chunk of openStream(name)) this.#hash.update(chunk);
    this.paths.add(resolve(name));
    return withEncoding(file, this.encoding);
  }

  /** Opens a file only to see what it holds. It does not count as read. */
  async peek(name: string): Promise<DiskFile> {
    return withEncoding(await openFile(name), this.encoding);
  }

  /** A file's whole content. For many small files this is several times faster than a stream for each. */
  async read(name: string): Promise<NamedBytes> {
    const file = await openFile(name);
    const bytes = await readRange(name, 0, file.size);
    this.#hash.update(bytes);
    this.paths.add(resolve(name));
    return { ...(file.gzipped ? await readUnsizedBytes(file) : { name, bytes }), encoding: this.encoding };
  }

  /** Adds what a file's name contributes to the data, such as an image's class. */
  addToDigest(text: string): void {
    this.#hash.update(JSON.stringify(text));
  }

  get digest(): string {
    return this.#hash.copy().digest('hex');
  }
}

/**
 * Lists a folder in sorted order, without hidden files. It prefers `name` to `name.gz`, since unpacking often leaves
 * both.
 */
export async function listFolder(folder: string): Promise<{ files: string[]; folders: string[] }> {
  const entries = await readdir(folder, { withFileTypes: true }).catch((error) => {
    throw inputError(`Cannot read ${folder}: ${describeFileError(error)}.`);
  });
  const names = new Set(entries.map(({ name }) => name));
  const files: string[] = [];
  const folders: string[] = [];
  for (const entry of entries) {
    const { name } = entry;
    if (/^(\.|__MACOSX$)/.test(name) || (name.endsWith('.gz') && names.has(name.slice(0, -3)))) continue;
    const target = entry.isSymbolicLink() ? await statInput(join(folder, name)) : entry;
    (target.isDirectory() ? folders : files).push(name);
  }
  return { files: files.sort(), folders: folders.sort() };
}

/** Symbolic links may form a cycle. */
const MAX_FOLDER_DEPTH = 8;

/** The files under a folder whose names match, in sorted order. Each is the list of names that leads to it. */
export async function findFiles(folder: string, pattern: RegExp, parents: readonly string[] = []): Promise<string[][]> {
  const { files, folders } = await listFolder(join(folder, ...parents));
  const found = [files.filter((name) => pattern.test(name)).map((name) => [...parents, name])];
  if (parents.length < MAX_FOLDER_DEPTH)
    for (const name of folders) found.push(await findFiles(folder, pattern, [...parents, name]));
  return found.flat();
}
