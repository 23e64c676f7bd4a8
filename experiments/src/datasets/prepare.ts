import { existsSync } from 'node:fs';
import { readdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { readMaybeGzipped } from '../../../datasets/node/files.js';
import { range } from '../../../shared/math.js';
import { writeFiles } from '../../../shared/node/files.js';
import { compareNames } from '../../../shared/objects.js';
import type { DatasetFiles } from './files.js';
import { LARA_CONVERTERS } from './lara.js';
import { convertPandaLm, convertQaFeedback, convertReviewOpenings, convertSentimentPairs } from './preferences.js';
import { convertBingNews, convertMovieLens, convertSciFactAndCora } from './ranking.js';
import {
  convertBeautySubset,
  convertEsciDemands,
  convertEsciSearches,
  convertInstruments,
  convertOffice,
} from './shopping.js';
import { convertSynthPai } from './synthpai.js';
import { convertWordDomains, convertWordProblems, convertWordSkills } from './word-problems.js';

const readCsvRows = async (path: string): Promise<string[][]> =>
  parse((await readMaybeGzipped(path)).bytes, { trim: true, skip_empty_lines: true, comment: '|' });

/** No experiment uses more, and every trial parses the files anew. */
const MAX_ROWS = { train: 5000, test: 2000 };

/** Two headerless UCI tables as CSV that Covey reads. A text column becomes one column for each value seen in training. */
async function convertUciTables(trainPath: string, testPath: string): Promise<DatasetFiles> {
  const train = (await readCsvRows(trainPath)).slice(0, MAX_ROWS.train);
  const test = (await readCsvRows(testPath)).slice(0, MAX_ROWS.test);
  const features = range(train[0].length - 1).flatMap((column) => {
    const values = [...new Set(train.map((row) => row[column]))].sort(compareNames);
    if (values.every((value) => Number.isFinite(Number(value)))) return [(row: string[]) => row[column]];
    return values.map((value) => (row: string[]) => String(Number(row[column] === value)));
  });
  const header = [...features.map((_, i) => `x${i}`), 'label'];
  // Adult's test labels end in a full stop.
  const toCsv = (rows: string[][]) =>
    [
      header,
      ...rows.map((row) => [...features.map((encode) => encode(row)), row[row.length - 1].replace(/\.$/, '')]),
    ].join('\n');
  return { 'train.csv': toCsv(train), 'test.csv': toCsv(test) };
}

/** By data set name. Each converter takes the folder that holds the published data sets. */
const converters: Record<string, (source: string) => Promise<DatasetFiles>> = {
  // Unpacked once, since every trial reads it.
  async 'fashion-mnist'(source) {
    const folder = [join(source, 'fashion-mnist')].find(existsSync) ?? '/usr/share/datasets/fashion-mnist';
    const names = (await readdir(folder)).filter((name) => name.includes('ubyte'));
    return Object.fromEntries(
      await Promise.all(
        names.map(async (name) => [name.replace(/\.gz$/, ''), (await readMaybeGzipped(join(folder, name))).bytes]),
      ),
    );
  },
  optdigits: (source) =>
    convertUciTables(join(source, 'optdigits', 'optdigits.tra'), join(source, 'optdigits', 'optdigits.tes')),
  adult: (source) =>
    convertUciTables(join(source, 'adult', 'adult-train.csv.gz'), join(source, 'adult', 'adult-test.csv.gz')),
  'word-problems': convertWordProblems,
  'word-skills': convertWordSkills,
  'word-domains': convertWordDomains,
  pandalm: convertPandaLm,
  'qa-feedback': convertQaFeedback,
  'sst2-pairs': convertSentimentPairs,
  'sst2-openings': convertReviewOpenings,
  'bing-news': convertBingNews,
  'ml-100k-in-two': convertMovieLens,
  'scifact-and-cora': convertSciFactAndCora,
  'instruments-in-shops': convertInstruments,
  'office-in-shops': convertOffice,
  'beauty-subset': convertBeautySubset,
  'synthpai-posts': convertSynthPai,
  ...LARA_CONVERTERS,
  'esci-searches': convertEsciSearches,
  'esci-demands': convertEsciDemands,
};

/** The path of a data set, converted into `cache` on first use. Any other name is a folder of `source`, or a path. */
export async function prepareDataset(name: string, source: string, cache: string): Promise<string> {
  if (!Object.hasOwn(converters, name)) return [join(source, name)].find(existsSync) ?? name;
  const folder = join(cache, name);
  if (existsSync(folder)) return folder;
  await writeFiles(`${folder}.partial`, await converters[name](source));
  await rename(`${folder}.partial`, folder);
  return folder;
}
