import { join } from 'node:path';
import { jsonLines } from '../../datasets/formats/json.js';
import { openFile } from '../../datasets/node/files.js';
import { rowsByValue } from '../../datasets/partition.js';
import { distinct } from '../../datasets/ranking/catalogue.js';
import { withSplits } from '../../datasets/ranking/holdings.js';
import { linesOf, rowsOf } from '../../datasets/ranking/lines.js';
import { ofKind, questionOf, type Search, type Split, splits } from '../../datasets/ranking/records.js';
import { kMeans } from '../../methods/common/clusters.js';
import { DEFAULT_ENCODER, type EncoderManifest } from '../../models/text/encoder.js';
import { importEncoder, openEncoder } from '../../models/text/node/open.js';
import { AssetFolder } from '../../shared/node/asset-folder.js';
import { SeededRandom } from '../../shared/random.js';
import { eachRow } from '../../shared/tensor-rows.js';
import { readRecords } from '../rank.js';

type Files = Record<string, string>;

const cellsOf = async (path: string, ...columns: string[]) =>
  (await rowsOf(await openFile(path), columns)).map(({ cells }) => cells);

/** DKN's sample has no impressions. Each click is set against its user's unclicked titles, with their other clicks as the history. */
export async function bingNews(source: string): Promise<Files> {
  const read = (name: string) => cellsOf(join(source, 'bing-news-dkn', name), 'user', 'title', 'clicked');
  const train = await read('raw_train.txt');
  const test = await read('raw_test.txt');
  const byUser = (rows: string[][]) =>
    new Map(
      [...rowsByValue(rows.map(([user]) => user))].map(([user, places]) => {
        const marked = (mark: string) => [...new Set(places.flatMap((i) => (rows[i][2] === mark ? rows[i][1] : [])))];
        return [user, { clicked: marked('1'), skipped: marked('0') }];
      }),
    );
  const trained = byUser(train);
  const clicks = [...trained].flatMap(([user, { clicked, skipped }]) =>
    clicked.map((title, i) => ({ user, history: clicked.toSpliced(i, 1).slice(-50), clicked: title, skipped })),
  );
  const tests = [...byUser(test)].map(([user, own]) => ({ user, history: trained.get(user)?.clicked ?? [], ...own }));
  // With none skipped, a click would be set against the whole catalogue.
  const shown = <T extends { skipped: string[] }>(all: T[]) =>
    jsonLines(all.filter(({ skipped }) => skipped.length > 0));
  return {
    'items.jsonl': jsonLines(distinct([...train, ...test].map(([, title]) => title)).map((id) => ({ id }))),
    'train.jsonl': shown(clicks),
    'test.jsonl': shown(tests),
  };
}

/** Two users in five are public, for pretraining, and the rest are the clients'. */
export async function movieLensInTwo(source: string): Promise<Files> {
  const lines = async (name: string) =>
    (await linesOf(await openFile(join(source, 'ml-100k', name)))).map(({ line }) => `${line}\n`);
  const ratings = await lines('u.data.gz');
  const files = {} as Files;
  for (const folder of ['', 'public/']) {
    for (const name of ['u.item', 'u.user']) files[folder + name] = (await lines(name)).join('');
    files[`${folder}u.data`] = ratings.filter((line) => Number.parseInt(line, 10) % 5 < 2 === Boolean(folder)).join('');
  }
  return files;
}

export const defaultEncoder = async () =>
  openEncoder((await importEncoder(DEFAULT_ENCODER)) as Required<EncoderManifest>, new AssetFolder());

/** The searches among 4 sites, by k-means on the vectors of their questions. */
export async function sitesByMeaning(searches: readonly Search[]) {
  const encoder = await defaultEncoder();
  const clusters = kMeans(eachRow(await encoder.pooled(searches.map(questionOf))), 4, new SeededRandom('sites'));
  return clusters.flatMap((members, site) => members.map((i) => ({ ...searches[i], site: `questions-${site + 1}` })));
}

/** A tenth of SciFact's training questions are for validation. */
async function sciFact(source: string) {
  const records = withSplits(await readRecords(join(source, 'scifact')), 0.1, true);
  const searches = ofKind('search', records);
  const collection = 'scifact';
  return [
    ...ofKind('paper', records).map(({ id, title, text }) => ({ id, title, text, collection, split: 'train' })),
    ...(await sitesByMeaning(searches)).map(({ question, relevant, split, site }) => ({
      question,
      relevant,
      split,
      collection,
      site,
    })),
  ];
}

/** Each of Cora's papers searches for those that cite it or that it cites. No link of a held-out paper is trained on. */
async function cora(source: string) {
  const texts = await linesOf(await openFile(join(source, 'cora-text', 'data.txt.gz')));
  const links = await cellsOf(join(source, 'cora-text', 'graph.txt'), 'paper', 'paper');
  const random = new SeededRandom('cora');
  const splitOf = texts.map((): Split => (['test', 'test', 'validation'] as const)[random.below(10)] ?? 'train');
  return texts.flatMap(({ line: text }, paper) => {
    const id = `cora-${paper}`;
    const split = splitOf[paper];
    const linked = links.flatMap(([a, b]) => (Number(a) === paper ? b : Number(b) === paper ? a : [])).map(Number);
    const relevant = linked
      .filter((other) => split !== 'train' || splitOf[other] === 'train')
      .map((other) => `cora-${other}`);
    const search = { paper: id, relevant, split, site: `citations-${(paper % 2) + 1}` };
    return [{ id, text, collection: 'cora', split: 'train' }, ...(relevant.length ? [search] : [])];
  });
}

export async function sciFactAndCora(source: string): Promise<Files> {
  const records = [...(await sciFact(source)), ...(await cora(source))];
  return Object.fromEntries(
    splits.map((split) => [`${split}.jsonl`, jsonLines(records.filter((each) => each.split === split))]),
  );
}
