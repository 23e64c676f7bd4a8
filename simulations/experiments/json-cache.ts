import { mkdir, readFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { ignoreNotFound, writeAtomically } from '../../shared/node/files.js';

/** Reads the JSON at `path`. If there is none yet, saves and returns the result of `compute`. */
export async function readOrCompute<T>(path: string, compute: () => Promise<T>): Promise<T> {
  const saved = await readFile(path, 'utf8').catch(ignoreNotFound);
  if (saved) return JSON.parse(saved);
  const result = await compute();
  await mkdir(dirname(path), { recursive: true });
  await writeAtomically(path, JSON.stringify(result));
  return result;
}
