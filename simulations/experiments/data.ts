import { existsSync } from 'node:fs';
import { readdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { readMaybeGzipped } from '../../datasets/node/files.js';
import { writeAll } from '../../shared/node/files.js';
import { byName, range } from '../../shared/records.js';
import { lara, syntheticReddit, synthPai } from './decisions.js';
import { pandalm, qaFeedback, reviewOpenings, sentimentPairs } from './preferences.js';
import { bingNews, movieLensInTwo, sciFactAndCora } from './rankings.js';
import { beautySubset, esciDemands, esciSearches, instrumentsInShops, officeInShops } from './shops.js';
import { wordDomains, wordProblems } from './word-problems.js';

type Files = Record<string, Uint8Array | string>;

const recordsOf = async (path: string): Promise<string[][]> =>
  parse((await readMaybeGzipped(path)).bytes, { trim: true, skip_empty_lines: true, comment: '|' });

/** No experiment uses more, and every trial parses the files anew. */
const MAX_ROWS = { train: 5000, test: 2000 };

/** Two headerless UCI tables as CSV that Covey reads. A text column becomes one column for each value seen in training. */
async function uciTables(trainPath: string, testPath: string): Promise<Files> {
  const train = (await recordsOf(trainPath)).slice(0, MAX_ROWS.train);
  const test = (await recordsOf(testPath)).slice(0, MAX_ROWS.test);
  const features = range(train[0].length - 1).flatMap((column) => {
    const values = [...new Set(train.map((row) => row[column]))].sort(byName);
    if (values.every((value) => Number.isFinite(Number(value)))) return [(row: string[]) => row[column]];
    return values.map((value) => (row: string[]) => String(Number(row[column] === value)));
  });
  const header = [...features.map((_, i) => `x${i}`), 'label'];
  // Adult's test labels end in a full stop.
  const csv = (rows: string[][]) =>
    [header, ...rows.map((row) => [...features.map((of) => of(row)), row[row.length - 1].replace(/\.$/, '')])].join(
      '\n',
    );
  return { 'train.csv': csv(train), 'test.csv': csv(test) };
}

/** Each takes the folder that holds the published data sets. */
const datasets: Record<string, (source: string) => Promise<Files>> = {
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
    uciTables(join(source, 'optdigits', 'optdigits.tra'), join(source, 'optdigits', 'optdigits.tes')),
  adult: (source) => uciTables(join(source, 'adult', 'adult-train.csv.gz'), join(source, 'adult', 'adult-test.csv.gz')),
  'word-problems': wordProblems,
  'word-domains': wordDomains,
  pandalm,
  'qa-feedback': qaFeedback,
  'sst2-pairs': sentimentPairs,
  'sst2-openings': reviewOpenings,
  'bing-news': bingNews,
  'ml-100k-in-two': movieLensInTwo,
  'scifact-and-cora': sciFactAndCora,
  'instruments-in-shops': instrumentsInShops,
  'office-in-shops': officeInShops,
  'beauty-subset': beautySubset,
  'synthpai-posts': synthPai,
  'reddit-posts': syntheticReddit,
  'lara-gpt-4o-mini': (source) => lara(source, 'gpt-4o-mini'),
  'lara-qwen': (source) => lara(source, 'qwen2.5-7b-instruct'),
  'esci-searches': esciSearches,
  'esci-demands': esciDemands,
};

/** The path of a data set, converted into `cache` on first use. Any other name is a folder of `source`, or a path. */
export async function prepareDataset(name: string, source: string, cache: string): Promise<string> {
  if (!Object.hasOwn(datasets, name)) return [join(source, name)].find(existsSync) ?? name;
  const folder = join(cache, name);
  if (existsSync(folder)) return folder;
  await writeAll(`${folder}.partial`, await datasets[name](source));
  await rename(`${folder}.partial`, folder);
  return folder;
}
