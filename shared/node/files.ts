import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { mkdir, open, readFile, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import stubbornFs from 'stubborn-fs';
import { getErrorMessage, inputError } from '../errors.js';

export const getErrorCode = (error: unknown): string | undefined => (error as NodeJS.ErrnoException | undefined)?.code;

const FILE_ERROR_REASONS: Record<string, string> = {
  ENOENT: 'it does not exist',
  EACCES: 'permission is denied',
  EISDIR: 'it is a folder',
  ENOTDIR: 'part of that path is a file',
  EEXIST: 'it is a file',
  EROFS: 'the disk is read-only',
};

export const describeFileError = (error: unknown): string =>
  FILE_ERROR_REASONS[getErrorCode(error) ?? ''] ?? getErrorMessage(error);

const throwUnreadable = (path: string) => (error: unknown) => {
  throw inputError(`Cannot read ${path}: ${describeFileError(error)}.`);
};

/** Node reads, writes and hashes less than 2 GiB at a time. */
const MAX_IO_BYTES = 2 ** 30;

export function* splitForIo(bytes: Uint8Array): Generator<Uint8Array> {
  for (let start = 0; start < bytes.length; start += MAX_IO_BYTES) yield bytes.subarray(start, start + MAX_IO_BYTES);
}

export const readRange = (path: string, start: number, end: number) =>
  readInto(new Uint8Array(end - start), path, start);

export async function readInto<Bytes extends Uint8Array>(bytes: Bytes, path: string, start = 0): Promise<Bytes> {
  const file = await open(path);
  try {
    for (let offset = 0; offset < bytes.length; ) {
      const { bytesRead } = await file.read(
        bytes,
        offset,
        Math.min(bytes.length - offset, MAX_IO_BYTES),
        start + offset,
      );
      if (bytesRead === 0) throw inputError(`${path} ends too soon.`);
      offset += bytesRead;
    }
  } finally {
    await file.close();
  }
  return bytes;
}

export const readWholeFile = (path: string): Promise<Uint8Array> =>
  readFile(path).catch(async (error) => {
    if (getErrorCode(error) !== 'ERR_FS_FILE_TOO_LARGE') throw error;
    return readRange(path, 0, (await stat(path)).size);
  });

/** Reads a file that the user named. */
export const readInput = (path: string): Promise<Uint8Array> => readWholeFile(path).catch(throwUnreadable(path));

export const statInput = (path: string) => stat(path).catch(throwUnreadable(path));

/** Undefined if there is no such file. */
export const getFileSize = (path: string) => (existsSync(path) ? statSync(path).size : undefined);

/** `path` itself if it is a file, or the file called `name` inside it if it is a folder. */
export const resolveFileInFolder = async (path: string, name: string) =>
  (await statInput(path)).isDirectory() ? join(path, name) : path;

/** For `.catch`: turns a missing file into undefined, and rethrows any other error. */
export function ignoreNotFound(error: unknown): undefined {
  if (getErrorCode(error) !== 'ENOENT') throw error;
}

/** The mode of a file that holds a secret, or anything derived from a client's data. */
export const OWNER_ONLY = 0o600;

/** On Windows a rename fails while another program, such as a virus scanner, has either file open. */
const RENAME_RETRY = { timeout: 10_000 };

export const renameWithRetry = (from: string, to: string): Promise<void> =>
  stubbornFs.retry.rename(RENAME_RETRY)(from, to);

/**
 * Replaces a file so that a reader sees the old content or the new, never a part. That holds if the process dies, and
 * with `durable` also if the power fails.
 */
export async function writeAtomically(
  path: string,
  content: Uint8Array | string,
  { durable = true, mode = 0o666 } = {},
): Promise<void> {
  const folder = dirname(path);
  await mkdir(folder, { recursive: true });
  const temporaryPath = `${path}.${randomUUID()}.tmp`;
  try {
    const file = await open(temporaryPath, 'wx', mode);
    try {
      // `writeFile` would go to the thread pool and back for every 512 KiB.
      const bytes = typeof content === 'string' ? Buffer.from(content) : content;
      for (let offset = 0; offset < bytes.length; )
        offset += (await file.write(bytes, offset, Math.min(bytes.length - offset, MAX_IO_BYTES))).bytesWritten;
      if (durable) await file.sync();
    } finally {
      await file.close();
    }
    await renameWithRetry(temporaryPath, path);
  } catch (error) {
    await rm(temporaryPath, { force: true });
    throw error;
  }
  // Windows cannot open a folder, and does not need to.
  if (durable && process.platform !== 'win32') {
    const folderHandle = await open(folder, 'r');
    await folderHandle.sync().finally(() => folderHandle.close());
  }
}

/** As `writeAtomically` without `durable`. For a small file, six trips to the thread pool cost more than the write. */
export function writeAtomicallySync(path: string, content: Uint8Array, mode: number): void {
  mkdirSync(dirname(path), { recursive: true });
  const temporaryPath = `${path}.${randomUUID()}.tmp`;
  try {
    writeFileSync(temporaryPath, content, { flag: 'wx', mode });
    stubbornFs.retry.renameSync(RENAME_RETRY)(temporaryPath, path);
  } catch (error) {
    rmSync(temporaryPath, { force: true });
    throw error;
  }
}

/** Writes each file, and returns the path of the first. */
export async function writeFiles(
  folder: string,
  files: Readonly<Record<string, Uint8Array | string>>,
): Promise<string> {
  for (const [name, bytes] of Object.entries(files)) await writeAtomically(join(folder, name), bytes);
  return join(folder, Object.keys(files)[0]);
}

/** A path inside the installed package. It is found by searching, since built code lies one level deeper than source. */
export function packagePath(...parts: string[]): string {
  let root = dirname(fileURLToPath(import.meta.url));
  while (!existsSync(join(root, 'package.json')) && root !== dirname(root)) root = dirname(root);
  return join(root, ...parts);
}
