import { join } from 'node:path';
import { inputError } from '../../shared/errors.js';
import { statInput } from '../../shared/node/files.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { chooseSplits, type SplitNames } from '../split-names.js';
import { type GeneratorOptions, generateTexts } from '../synthetic/generators.js';
import { readTexts, type TextRows } from '../text-records.js';
import { HashingOpener, listFolder } from './files.js';
import { JSON_FILE, type LoadedDataset } from './load.js';
import { finishLoading } from './unread-files.js';

export interface TextSource {
  readonly path?: string;
  readonly generate?: GeneratorOptions;
  readonly encoding?: string;
}

export async function findSplitFiles(path: string): Promise<SplitNames> {
  if (!(await statInput(path)).isDirectory()) return { train: path };
  const { files } = await listFolder(path);
  const pattern = files.some((name) => JSON_FILE.test(name)) ? JSON_FILE : /\.(parquet|[ct]sv(\.gz)?)$/i;
  const candidates = files.filter((name) => pattern.test(name));
  const { train, test } = chooseSplits(path, candidates, 'train.jsonl');
  return { train: join(path, train), test: test && join(path, test) };
}

/** Reads a file of records, or a folder of them with its test split; or generates them from `random`. */
export async function loadTexts(
  { path, generate, encoding }: TextSource,
  random: SeededRandom,
  options: Parameters<typeof readTexts>[1] = {},
): Promise<LoadedDataset<TextRows>> {
  // Generated data needs no digest, since the job determines it.
  if (generate) return { ...generateTexts(generate, random), digest: '' };
  if (path === undefined) throw inputError('data.path: a language model needs data. Name a JSONL file.');
  const opener = new HashingOpener(encoding);
  const splits = await findSplitFiles(path);
  const readSplit = async (name: string, fields = {}) => readTexts(await opener.open(name), fields);
  const train = await readSplit(splits.train, options);
  return finishLoading(path, opener, { train, test: splits.test ? await readSplit(splits.test) : undefined });
}
