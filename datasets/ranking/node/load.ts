import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { inputError } from '../../../shared/errors.js';
import { statInput } from '../../../shared/node/files.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import { detectFormat } from '../../formats/detect.js';
import { type DiskFile, HashingOpener, listFolder } from '../../node/files.js';
import type { LoadedDataset } from '../../node/load.js';
import type { TextSource } from '../../node/load-texts.js';
import { readRawTable } from '../../node/raw-tables.js';
import { finishLoading } from '../../node/unread-files.js';
import { generateRankingDataset } from '../../synthetic/generators.js';
import { readAmazonReviews } from '../amazon.js';
import { readBeir } from '../beir.js';
import { readSequences } from '../click-sequences.js';
import { createRankingDataset, type RankingDataset } from '../dataset.js';
import { readEsci } from '../esci.js';
import type { FileFinder } from '../file-reading.js';
import { logsToDataset } from '../interaction-log.js';
import { readJsonLines } from '../json-lines.js';
import { readMind } from '../mind.js';
import { readMovieLens } from '../movielens.js';
import { readInteractions } from '../multimodal-interactions.js';
import { readQuadruples } from '../quadruples.js';
import { readRankingFile } from '../single-file.js';
import { readDocumentFolder } from './document-folder.js';
import { readLogFolder, readLogHeader } from './log-files.js';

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

async function readFolder(
  folder: string,
  opener: HashingOpener,
  groupBy?: string,
  dayFirst?: boolean,
): Promise<RankingDataset> {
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
    if (!found) continue;
    // A catalogue may have a log beside it.
    const log =
      found.records.length === 0 && (await readLogFolder(folder, opener, { groupBy, dayFirst, listed: found.listed }));
    return log || createRankingDataset(folder, found.records, found.listed);
  }
  const other =
    (await readLogFolder(folder, opener, { groupBy, dayFirst })) ??
    (await readDocumentFolder(folder, opener, find, groupBy));
  if (other) return other;
  throw inputError(
    `${folder} has none of behaviors.tsv (MIND), u.data (MovieLens), corpus.jsonl (BEIR), train.txt (quadruples), train.jsonl, *.inter.json, sequences.txt, reviews_*.json (Amazon), esci*, a table with the columns user, item and time, and documents (.txt, .md, .rst, .html).`,
  );
}

async function readFile(file: DiskFile, groupBy?: string, dayFirst?: boolean): Promise<RankingDataset> {
  if ((await detectFormat(file)) !== 'parquet') return readRankingFile(file, groupBy, dayFirst);
  if (!(await readLogHeader(file)))
    throw inputError(`${file.name} is no interaction log. It needs the columns user, item and time.`);
  return logsToDataset(file.name, [await readRawTable(file)], { groupBy, dayFirst });
}

/** Reads a folder or a file, with its documents whole, or generates records from `random`. */
export async function loadRankingDataset(
  { path, generate, encoding, dayFirst }: TextSource & { readonly dayFirst?: boolean },
  random: SeededRandom,
  groupBy?: string,
): Promise<LoadedDataset<RankingDataset>> {
  if (generate) return { train: generateRankingDataset(generate, random), digest: '' };
  if (path === undefined) throw inputError('data.path: a ranking model needs data. Name a folder or a file.');
  const opener = new HashingOpener(encoding);
  const train = (await statInput(path)).isDirectory()
    ? await readFolder(path, opener, groupBy, dayFirst)
    : await readFile(await opener.open(path), groupBy, dayFirst);
  return finishLoading(path, opener, { train });
}
