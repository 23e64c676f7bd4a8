import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { toJsonLines } from '../../../datasets/formats/json.js';
import { readMaybeGzipped } from '../../../datasets/node/files.js';
import { groupIndicesByValue } from '../../../datasets/partition.js';
import { sortedUnique } from '../../../datasets/ranking/catalogue.js';
import { loadRankingDataset } from '../../../datasets/ranking/node/load.js';
import { filterByKind, type Listing } from '../../../datasets/ranking/records.js';
import { createRequirementParser, extractBrands } from '../../../models/ranking/realign/requirement-parser.js';
import { compareNames, mapValues } from '../../../shared/objects.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { type DatasetFiles, readText } from './files.js';
import { assignSitesByTopic } from './ranking.js';

const loadTrainSplit = async (path: string) => (await loadRankingDataset({ path }, new SeededRandom())).train;

const SHOPS = ['paired', 'first-view', 'second-view', 'mixed'];

/**
 * One shop has both views of its items, two have one each, and the fourth has some of each kind. A third of the items
 * are paired.
 */
function partitionAmongShops(
  listings: readonly Listing[],
  clicks: readonly { user: string; split?: string }[],
): string {
  const random = new SeededRandom('shops');
  const assignedListings = listings.map(({ item, views }) => {
    const shop = random.below(SHOPS.length);
    const names = Object.keys(views).sort(compareNames);
    const droppedViewByShop = [undefined, names[1], names[0]];
    const droppedView = droppedViewByShop[SHOPS[shop] === 'mixed' ? random.below(droppedViewByShop.length) : shop];
    const serializedViews = mapValues(views, (view) =>
      view instanceof Float32Array ? [...view].map((x) => Number(x.toFixed(3))) : view,
    );
    return {
      item,
      site: SHOPS[shop],
      views: names.every((name) => views[name])
        ? { ...serializedViews, ...(droppedView && { [droppedView]: null }) }
        : serializedViews,
    };
  });
  return toJsonLines([
    ...assignedListings,
    ...clicks.map((click) => ({ ...click, site: SHOPS[new SeededRandom(click.user).below(SHOPS.length)] })),
  ]);
}

export async function convertInstruments(source: string): Promise<DatasetFiles> {
  const { records } = await loadTrainSplit(join(source, 'amazon-instruments'));
  const clicks = filterByKind('impression', records).map(({ user, history, clicked, split }) => ({
    user,
    history: split === 'train' ? history.slice(-10) : history,
    clicked,
    split,
  }));
  return { 'train.jsonl': partitionAmongShops(filterByKind('listing', records), clicks) };
}

/**
 * The Office data has no training split, so its validation rows are trained on, with every click of their histories.
 * Its test rows come later in time.
 */
export async function convertOffice(source: string): Promise<DatasetFiles> {
  const folder = join(source, 'amazon-office');
  const readSplit = async (part: string) =>
    parse<Record<string, string>>(
      (await readMaybeGzipped(join(folder, part, 'Office_Products_5_2016-10-2018-11.csv.gz'))).bytes,
      { columns: true },
    ).map((row) => ({
      user: row.user_id,
      items: [...JSON.parse(row.history_item_id).map(String), row.item_id] as string[],
    }));
  const validationRows = await readSplit('valid');
  const train = [...groupIndicesByValue(validationRows.map(({ user }) => user))].flatMap(([user, rows]) =>
    [...new Set(rows.flatMap((row) => validationRows[row].items))].map((clicked, i, all) => ({
      user,
      history: all.slice(0, i),
      clicked,
      split: 'train',
    })),
  );
  const test = (await readSplit('test')).map(({ user, items }) => ({
    user,
    history: items.slice(0, -1),
    clicked: items.at(-1),
    split: 'test',
  }));
  return {
    'train.jsonl': partitionAmongShops(filterByKind('listing', (await loadTrainSplit(folder)).records), [
      ...train,
      ...test,
    ]),
  };
}

/** A subset of the Beauty data: the 2,000 commonest items, and 5,000 of the users who have at least 5 of those. */
export async function convertBeautySubset(source: string): Promise<DatasetFiles> {
  const folder = join(source, 'amazon-beauty');
  const clicks = filterByKind('impression', (await loadTrainSplit(folder)).records);
  const byCount = [...groupIndicesByValue(clicks.map(({ clicked }) => clicked[0]))].sort(
    (a, b) => b[1].length - a[1].length,
  );
  const items = new Set(byCount.slice(0, 2000).map(([item]) => item));
  const lines = [...groupIndicesByValue(clicks.map(({ user }) => user))]
    .map(([user, rows]) => [user, ...rows.map((row) => clicks[row].clicked[0]).filter((item) => items.has(item))])
    .filter(({ length }) => length > 5);
  const attributes = JSON.parse(await readText(folder, 'Beauty_item2attributes.json'));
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

/** ESCI's US queries, assigned to 4 sites by k-means. Three in ten are for the test. */
async function convertEsciUs(source: string, withRequirementsOnly: boolean): Promise<DatasetFiles> {
  const { records } = await loadTrainSplit(join(source, 'esci-sample'));
  const products = filterByKind('product', records).filter(({ collection }) => collection === 'us');
  const createQueryFilter = (brands: readonly string[]) => {
    const parser = createRequirementParser(brands);
    return ({ question = '' }) => !withRequirementsOnly || parser(question).length > 0;
  };
  const searches = filterByKind('search', records)
    .filter(({ collection, relevant }) => collection === 'us' && Object.values(relevant).some(Boolean))
    .filter(createQueryFilter(sortedUnique(products.map(({ brand }) => brand))));
  const random = new SeededRandom('splits');
  const assignedSearches = (await assignSitesByTopic(searches)).map(({ question, relevant, site }) => ({
    question,
    relevant,
    site,
    split: random.uniform() < 0.3 ? 'test' : 'train',
  }));
  return {
    'items.jsonl': toJsonLines(products.map(({ product, title }) => ({ id: product, title }))),
    'train.jsonl': toJsonLines([
      ...products.map(({ product, title, brand, color }) => ({ product, title, brand, color })),
      // The rule for brands was drawn from the training queries, so it must not change which those are.
      ...assignedSearches.filter(createQueryFilter(extractBrands(products))),
    ]),
  };
}

export const convertEsciSearches = (source: string) => convertEsciUs(source, false);
export const convertEsciDemands = (source: string) => convertEsciUs(source, true);
