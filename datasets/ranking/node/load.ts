import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { inputError } from '../../../shared/errors.js';
import { statInput } from '../../../shared/node/files.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import { HashingOpener, listFolder } from '../../node/files.js';
import type { LoadedDataset } from '../../node/load.js';
import type { TextSource } from '../../node/load-texts.js';
import { finishLoading } from '../../node/unread-files.js';
import { generateRankingDataset } from '../../synthetic/generators.js';
import { readAmazonReviews } from '../amazon.js';
import { readBeir } from '../beir.js';
import { readSequences } from '../click-sequences.js';
import { createRankingDataset, type RankingDataset } from '../dataset.js';
import { readEsci } from '../esci.js';
import type { FileFinder } from '../file-reading.js';
import { readJsonLines, readRecordFile } from '../json-lines.js';
import { readMind } from '../mind.js';
import { readMovieLens } from '../movielens.js';
import { readInteractions } from '../multimodal-interactions.js';
import { readQuadruples } from '../quadruples.js';

/** The first reader that recognises a folder's layout reads it. */
const READERS = [
  readMind,
  readMovieLens,
  readBeir,
  readQuadruples,
  readJsonLines,
  readInteractions,
  readSequences,
  readAmazonReviews,
  readEsci,
];

async function readFolder(folder: string, opener: HashingOpener, groupBy?: string): Promise<RankingDataset> {
  const open = async (...names: string[]) => {
    const path = names
      .flatMap((name) => [name, `${name}.gz`].map((fileName) => join(folder, fileName)))
      .find(existsSync);
    return path ? opener.open(path) : undefined;
  };
  const names = (await listFolder(folder)).files.map((name) => name.replace(/\.gz$/, ''));
  const find: FileFinder = Object.assign(open, { names });
  for (const read of READERS) {
    const found = await read(find, groupBy);
    if (found) return createRankingDataset(folder, found.records, found.listed);
  }
  throw inputError(
    `${folder} has none of behaviors.tsv (MIND), u.data (MovieLens), corpus.jsonl (BEIR), train.txt (quadruples), train.jsonl, *.inter.json, sequences.txt, reviews_*.json (Amazon) and esci*.`,
  );
}

/** Reads a folder in one of the published layouts or a file of records, or generates records from `random`. */
export async function loadRankingDataset(
  { path, generate, encoding }: TextSource,
  random: SeededRandom,
  groupBy?: string,
): Promise<LoadedDataset<RankingDataset>> {
  if (generate) return { train: generateRankingDataset(generate, random), digest: '' };
  if (path === undefined) throw inputError('data.path: a ranking model needs data. Name a folder or a file.');
  const opener = new HashingOpener(encoding);
  const train = (await statInput(path)).isDirectory()
    ? await readFolder(path, opener, groupBy)
    : createRankingDataset(path, await readRecordFile(await opener.open(path), groupBy));
  return finishLoading(path, opener, { train });
}
