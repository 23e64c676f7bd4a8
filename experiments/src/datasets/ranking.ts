import { join } from 'node:path';
import { toJsonLines } from '../../../datasets/formats/json.js';
import { openFile } from '../../../datasets/node/files.js';
import { groupIndicesByValue } from '../../../datasets/partition.js';
import { sortedUnique } from '../../../datasets/ranking/catalogue.js';
import { assignSplits } from '../../../datasets/ranking/dataset.js';
import { readDelimitedRows, readNonBlankLines } from '../../../datasets/ranking/file-reading.js';
import { filterByKind, requireQuestion, type Search, type Split, splits } from '../../../datasets/ranking/records.js';
import { readRankingRecords } from '../../../domains/ranking/node/saved-model.js';
import { DEFAULT_ENCODER, type EncoderManifest } from '../../../models/text/encoder.js';
import { importEncoder, openEncoder } from '../../../models/text/node/open.js';
import { kMeans } from '../../../models/training/k-means.js';
import { AssetFolder } from '../../../shared/node/asset-folder.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { rowViews } from '../../../shared/tensor/rows.js';
import type { DatasetFiles } from './files.js';

const readCells = async (path: string, ...columns: string[]) =>
  (await readDelimitedRows(await openFile(path), columns)).map(({ cells }) => cells);

/**
 * DKN's sample of Bing News has no impressions, so they are made here: each click is paired with its user's unclicked
 * titles, and the user's other clicks are the history.
 */
export async function convertBingNews(source: string): Promise<DatasetFiles> {
  const read = (name: string) => readCells(join(source, 'bing-news-dkn', name), 'user', 'title', 'clicked');
  const train = await read('raw_train.txt');
  const test = await read('raw_test.txt');
  const groupByUser = (rows: string[][]) =>
    new Map(
      [...groupIndicesByValue(rows.map(([user]) => user))].map(([user, rowIndices]) => {
        const titlesWithLabel = (label: string) => [
          ...new Set(rowIndices.flatMap((i) => (rows[i][2] === label ? rows[i][1] : []))),
        ];
        return [user, { clicked: titlesWithLabel('1'), skipped: titlesWithLabel('0') }];
      }),
    );
  const trainByUser = groupByUser(train);
  const clicks = [...trainByUser].flatMap(([user, { clicked, skipped }]) =>
    clicked.map((title, i) => ({ user, history: clicked.toSpliced(i, 1).slice(-50), clicked: title, skipped })),
  );
  const tests = [...groupByUser(test)].map(([user, feedback]) => ({
    user,
    history: trainByUser.get(user)?.clicked ?? [],
    ...feedback,
  }));
  // With none skipped, a click would be set against the whole catalogue.
  const serializeImpressions = <T extends { skipped: string[] }>(impressions: T[]) =>
    toJsonLines(impressions.filter(({ skipped }) => skipped.length > 0));
  return {
    'items.jsonl': toJsonLines(sortedUnique([...train, ...test].map(([, title]) => title)).map((id) => ({ id }))),
    'train.jsonl': serializeImpressions(clicks),
    'test.jsonl': serializeImpressions(tests),
  };
}

/** Two users in five are public, for pretraining, and the rest are the clients'. */
export async function convertMovieLens(source: string): Promise<DatasetFiles> {
  const readFileLines = async (name: string) =>
    (await readNonBlankLines(await openFile(join(source, 'ml-100k', name)))).map(({ line }) => `${line}\n`);
  const ratings = await readFileLines('u.data.gz');
  // A rating's line starts with its user's id.
  const isPublic = (rating: string) => Number.parseInt(rating, 10) % 5 < 2;
  const files: DatasetFiles = {
    'u.data': ratings.filter((rating) => !isPublic(rating)).join(''),
    'public/u.data': ratings.filter(isPublic).join(''),
  };
  for (const name of ['u.item', 'u.user']) {
    files[name] = (await readFileLines(name)).join('');
    files[`public/${name}`] = files[name];
  }
  return files;
}

export const openDefaultEncoder = async () =>
  openEncoder((await importEncoder(DEFAULT_ENCODER)) as Required<EncoderManifest>, new AssetFolder());

/** Assigns the searches to 4 sites, by k-means on the embeddings of their questions. */
export async function assignSitesByTopic(searches: readonly Search[]) {
  const encoder = await openDefaultEncoder();
  const clusters = kMeans(rowViews(await encoder.pooled(searches.map(requireQuestion))), 4, new SeededRandom('sites'));
  return clusters.flatMap((members, site) => members.map((i) => ({ ...searches[i], site: `questions-${site + 1}` })));
}

/** A tenth of SciFact's training questions are for validation. */
async function readSciFact(source: string) {
  const records = assignSplits(await readRankingRecords(join(source, 'scifact')), 0.1, true);
  const searches = filterByKind('search', records);
  const collection = 'scifact';
  return [
    ...filterByKind('paper', records).map(({ id, title, text }) => ({ id, title, text, collection, split: 'train' })),
    ...(await assignSitesByTopic(searches)).map(({ question, relevant, split, site }) => ({
      question,
      relevant,
      split,
      collection,
      site,
    })),
  ];
}

/** Each of Cora's papers searches for those that cite it or that it cites. No link of a held-out paper is trained on. */
async function readCora(source: string) {
  const texts = await readNonBlankLines(await openFile(join(source, 'cora-text', 'data.txt.gz')));
  const linkCells = await readCells(join(source, 'cora-text', 'graph.txt'), 'paper', 'paper');
  const links = linkCells.map(([a, b]) => [Number(a), Number(b)]);
  const random = new SeededRandom('cora');
  const paperSplits = texts.map((): Split => (['test', 'test', 'validation'] as const)[random.below(10)] ?? 'train');
  return texts.flatMap(({ line: text }, paper) => {
    const id = `cora-${paper}`;
    const split = paperSplits[paper];
    const linked = links.filter((link) => link.includes(paper)).map(([a, b]) => (a === paper ? b : a));
    const relevant = linked
      .filter((other) => split !== 'train' || paperSplits[other] === 'train')
      .map((other) => `cora-${other}`);
    const search = { paper: id, relevant, split, site: `citations-${(paper % 2) + 1}` };
    return [{ id, text, collection: 'cora', split: 'train' }, ...(relevant.length ? [search] : [])];
  });
}

export async function convertSciFactAndCora(source: string): Promise<DatasetFiles> {
  const records = [...(await readSciFact(source)), ...(await readCora(source))];
  return Object.fromEntries(
    splits.map((split) => [`${split}.jsonl`, toJsonLines(records.filter((each) => each.split === split))]),
  );
}
