import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { jsonLines } from '../../datasets/formats/json.js';
import { readMaybeGzipped } from '../../datasets/node/files.js';
import { rowsByValue } from '../../datasets/partition.js';
import { distinct } from '../../datasets/ranking/catalogue.js';
import { loadHoldings } from '../../datasets/ranking/node/load.js';
import { type Listing, ofKind } from '../../datasets/ranking/records.js';
import { brandsOf, parserFor } from '../../methods/realign/parser.js';
import { SeededRandom } from '../../shared/random.js';
import { byName, mapValues } from '../../shared/records.js';
import { sitesByMeaning } from './rankings.js';

type Files = Record<string, string>;

const read = async (path: string) => (await loadHoldings({ path }, new SeededRandom())).train;

const SHOPS = ['paired', 'first-view', 'second-view', 'mixed'];

/** One shop has both views of its items, two have one each, and the fourth has some of each kind. A third of the items are paired. */
function amongShops(listings: readonly Listing[], clicks: readonly { user: string; split?: string }[]): string {
  const random = new SeededRandom('shops');
  const held = listings.map(({ item, views }) => {
    const shop = random.below(SHOPS.length);
    const names = Object.keys(views).sort(byName);
    const lost = [undefined, names[1], names[0]][shop < 3 ? shop : random.below(3)];
    const plain = mapValues(views, (view) =>
      view instanceof Float32Array ? [...view].map((x) => Number(x.toFixed(3))) : view,
    );
    return {
      item,
      site: SHOPS[shop],
      views: names.every((name) => views[name]) ? { ...plain, ...(lost && { [lost]: null }) } : plain,
    };
  });
  return jsonLines([
    ...held,
    ...clicks.map((click) => ({ ...click, site: SHOPS[new SeededRandom(click.user).below(SHOPS.length)] })),
  ]);
}

export async function instrumentsInShops(source: string): Promise<Files> {
  const { records } = await read(join(source, 'amazon-instruments'));
  const clicks = ofKind('impression', records).map(({ user, history, clicked, split }) => ({
    user,
    history: split === 'train' ? history.slice(-10) : history,
    clicked,
    split,
  }));
  return { 'train.jsonl': amongShops(ofKind('listing', records), clicks) };
}

/** It has no training split, so its validation rows train, with every click of their histories. Its test rows come later in time. */
export async function officeInShops(source: string): Promise<Files> {
  const folder = join(source, 'amazon-office');
  const rowsOf = async (part: string) =>
    parse<Record<string, string>>(
      (await readMaybeGzipped(join(folder, part, 'Office_Products_5_2016-10-2018-11.csv.gz'))).bytes,
      { columns: true },
    ).map((row) => ({
      user: row.user_id,
      items: [...JSON.parse(row.history_item_id).map(String), row.item_id] as string[],
    }));
  const earlier = await rowsOf('valid');
  const train = [...rowsByValue(earlier.map(({ user }) => user))].flatMap(([user, rows]) =>
    [...new Set(rows.flatMap((row) => earlier[row].items))].map((clicked, i, all) => ({
      user,
      history: all.slice(0, i),
      clicked,
      split: 'train',
    })),
  );
  const test = (await rowsOf('test')).map(({ user, items }) => ({
    user,
    history: items.slice(0, -1),
    clicked: items.at(-1),
    split: 'test',
  }));
  return { 'train.jsonl': amongShops(ofKind('listing', (await read(folder)).records), [...train, ...test]) };
}

/** Its 2,000 commonest items, and 5,000 of the users who have at least 5 of those. */
export async function beautySubset(source: string): Promise<Files> {
  const folder = join(source, 'amazon-beauty');
  const clicks = ofKind('impression', (await read(folder)).records);
  const byCount = [...rowsByValue(clicks.map(({ clicked }) => clicked[0]))].sort((a, b) => b[1].length - a[1].length);
  const items = new Set(byCount.slice(0, 2000).map(([item]) => item));
  const lines = [...rowsByValue(clicks.map(({ user }) => user))]
    .map(([user, rows]) => [user, ...rows.map((row) => clicks[row].clicked[0]).filter((item) => items.has(item))])
    .filter(({ length }) => length > 5);
  const attributes = JSON.parse(
    new TextDecoder().decode((await readMaybeGzipped(join(folder, 'Beauty_item2attributes.json'))).bytes),
  );
  return {
    'Beauty.txt': new SeededRandom('users')
      .sample(lines, 5000)
      .map((line) => `${line.join(' ')}\n`)
      .join(''),
    'Beauty_item2attributes.json': JSON.stringify(
      Object.fromEntries([...items].map((item) => [item, attributes[item]])),
    ),
  };
}

/** The American part, among 4 sites by k-means on its queries, of which three in ten are for the test. */
async function esciUs(source: string, demandsOnly: boolean): Promise<Files> {
  const { records } = await read(join(source, 'esci-sample'));
  const products = ofKind('product', records).filter(({ collection }) => collection === 'us');
  const wantedWith = (brands: readonly string[]) => {
    const parser = parserFor(brands);
    return ({ question = '' }) => !demandsOnly || parser(question).length > 0;
  };
  const searches = ofKind('search', records)
    .filter(({ collection, relevant }) => collection === 'us' && Object.values(relevant).some(Boolean))
    .filter(wantedWith(distinct(products.map(({ brand }) => brand))));
  const random = new SeededRandom('splits');
  const dealt = (await sitesByMeaning(searches)).map(({ question, relevant, site }) => ({
    question,
    relevant,
    site,
    split: random.uniform() < 0.3 ? 'test' : 'train',
  }));
  return {
    'items.jsonl': jsonLines(products.map(({ product, title }) => ({ id: product, title }))),
    'train.jsonl': jsonLines([
      ...products.map(({ product, title, brand, color }) => ({ product, title, brand, color })),
      // The rule for brands was drawn from the training queries, so it must not change which those are.
      ...dealt.filter(wantedWith(brandsOf(products))),
    ]),
  };
}

export const esciSearches = (source: string) => esciUs(source, false);
export const esciDemands = (source: string) => esciUs(source, true);
