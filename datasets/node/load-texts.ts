import { createHash } from 'node:crypto';
import { inputError } from '../../shared/errors.js';
import type { SeededRandom } from '../../shared/random.js';
import { type Generated, generateTexts } from '../generated.js';
import { readTexts, type Texts } from '../texts.js';
import { findSplits, JSON_FILE, type LoadedDataset, readMaybeGzipped } from './load.js';

export interface TextSource {
  readonly path?: string;
  readonly generate?: Generated;
}

/** Reads a file of JSON records, or a folder of them with its test split; or generates them from `random`. */
export async function loadTexts(
  { path, generate }: TextSource,
  random: SeededRandom,
  options: Parameters<typeof readTexts>[1] = {},
): Promise<LoadedDataset<Texts>> {
  // The job says all that generated data depends on.
  if (generate) return { ...generateTexts(generate, random), digest: '' };
  if (path === undefined) throw inputError('data.path: a language model needs data. Name a JSONL file.');
  const hash = createHash('sha256');
  const read = async (name: string, fields = {}) => {
    const file = await readMaybeGzipped(name);
    hash.update(file.bytes);
    return readTexts(file, fields);
  };
  const splits = await findSplits(path, [JSON_FILE], 'train.jsonl');
  const train = await read(splits.train, options);
  return { train, test: splits.test ? await read(splits.test) : undefined, digest: hash.digest('hex') };
}
