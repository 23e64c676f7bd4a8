import { mkdir, readFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { ignoreNotFound, writeAtomically } from '../../shared/node/files.js';

/** The JSON at `path`, which `compute` gives if it is not there yet. */
export async function readOrCompute<T>(path: string, compute: () => Promise<T>): Promise<T> {
  const saved = await readFile(path, 'utf8').catch(ignoreNotFound);
  if (saved) return JSON.parse(saved);
  const result = await compute();
  await mkdir(dirname(path), { recursive: true });
  await writeAtomically(path, JSON.stringify(result));
  return result;
}
