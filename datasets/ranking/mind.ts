import { inputError } from '../../shared/errors.js';
import { type RankingReader, readDelimitedRows } from './file-reading.js';
import type { Impression, Split } from './records.js';

/** The files are in the dataset's folder itself, or in a subfolder for each split. */
const FOLDERS: [string, Split | undefined][] = [
  ['', undefined],
  ['train/', 'train'],
  ['dev/', 'test'],
];

const splitOnSpaces = (cell: string) => cell.split(' ').filter(Boolean);

function parseImpression(where: string, [, user, , history, shown]: string[], split?: Split): Impression {
  const malformed = splitOnSpaces(shown).find((entry) => !/.-[01]$/.test(entry));
  if (malformed) throw inputError(`${where}: "${malformed}" must end in -1 for a click, or in -0.`);
  const itemsWithSuffix = (suffix: string) =>
    splitOnSpaces(shown).flatMap((entry) => (entry.endsWith(suffix) ? entry.slice(0, -2) : []));
  const itemLists = { history: splitOnSpaces(history), clicked: itemsWithSuffix('-1'), skipped: itemsWithSuffix('-0') };
  return { kind: 'impression', where, user, attributes: {}, ...itemLists, split };
}

/** Reads MIND's `news.tsv` and `behaviors.tsv`. */
export const readMind: RankingReader = async (find) => {
  const news: { cells: string[] }[][] = [];
  const impressions: Impression[][] = [];
  for (const [folder, split] of FOLDERS) {
    const articles = await find(`${folder}news.tsv`);
    const log = await find(`${folder}behaviors.tsv`);
    if (articles) news.push(await readDelimitedRows(articles, ['id', 'category', 'subcategory', 'title']));
    const rows = log && (await readDelimitedRows(log, ['id', 'user', 'time', 'history', 'impressions']));
    if (rows) impressions.push(rows.map(({ where, cells }) => parseImpression(where, cells, split)));
  }
  if (news.length + impressions.length === 0) return undefined;
  // The splits list many of the same articles.
  const items = new Map(news.flat().map(({ cells: [id, category, , title] }) => [id, { id, title, category }]));
  return { records: impressions.flat(), listed: news.length ? { items: [...items.values()] } : {} };
};
