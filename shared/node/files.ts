import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, open, readFile, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { inputError, messageOf } from '../errors.js';

export const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException | undefined)?.code;

const reasons: Record<string, string> = {
  ENOENT: 'it does not exist',
  EACCES: 'permission is denied',
  EISDIR: 'it is a folder',
  ENOTDIR: 'part of that path is a file',
  EEXIST: 'it is a file',
  EROFS: 'the disk is read-only',
};

export const fileProblem = (error: unknown): string => reasons[codeOf(error) ?? ''] ?? messageOf(error);

const unreadable = (path: string) => (error: unknown) => {
  throw inputError(`Cannot read ${path}: ${fileProblem(error)}.`);
};

/** Reads a file that the user named. */
export const readInput = (path: string): Promise<Uint8Array> => readFile(path).catch(unreadable(path));

export const statInput = (path: string) => stat(path).catch(unreadable(path));

/** For `.catch`: a file that is not there gives nothing. */
export function ifAbsent(error: unknown): undefined {
  if (codeOf(error) !== 'ENOENT') throw error;
}

/**
 * A reader finds the old content or the new, never a part. With `durable` that holds across a power cut too; without,
 * only across the death of the process.
 */
export async function writeAtomically(
  path: string,
  content: Uint8Array | string,
  { durable = true, mode = 0o666 } = {},
): Promise<void> {
  const folder = dirname(path);
  await mkdir(folder, { recursive: true });
  const temporary = `${path}.${randomUUID()}.tmp`;
  try {
    const file = await open(temporary, 'wx', mode);
    try {
      await file.writeFile(content);
      if (durable) await file.sync();
    } finally {
      await file.close();
    }
    await rename(temporary, path);
  } catch (error) {
    await rm(temporary, { force: true });
    throw error;
  }
  // Windows cannot open a folder, and does not need to.
  if (durable && process.platform !== 'win32') {
    const entry = await open(folder, 'r');
    await entry.sync().finally(() => entry.close());
  }
}

/** Writes each file, and returns the path of the first. */
export async function writeAll(folder: string, files: Readonly<Record<string, Uint8Array | string>>): Promise<string> {
  for (const [name, bytes] of Object.entries(files)) await writeAtomically(join(folder, name), bytes);
  return join(folder, Object.keys(files)[0]);
}

/** A path inside the installed package. It is found by searching, since built code lies one level deeper than source. */
export function packagePath(...parts: string[]): string {
  let root = dirname(fileURLToPath(import.meta.url));
  while (!existsSync(join(root, 'package.json')) && root !== dirname(root)) root = dirname(root);
  return join(root, ...parts);
}
