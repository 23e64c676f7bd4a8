import { mkdir, readFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { ifAbsent, writeAtomically } from '../../shared/node/files.js';

/** The JSON at `path`, which `work` gives if it is not there yet. */
export async function once<T>(path: string, work: () => Promise<T>): Promise<T> {
  const saved = await readFile(path, 'utf8').catch(ifAbsent);
  if (saved) return JSON.parse(saved);
  const result = await work();
  await mkdir(dirname(path), { recursive: true });
  await writeAtomically(path, JSON.stringify(result));
  return result;
}
