import { inputError } from '../../shared/errors.js';
import { type Reader, rowsOf } from './lines.js';
import type { Impression, Split } from './records.js';

/** The folder itself, or one for each split. */
const FOLDERS: [string, Split | undefined][] = [
  ['', undefined],
  ['train/', 'train'],
  ['dev/', 'test'],
];

const wordsIn = (cell: string) => cell.split(' ').filter(Boolean);

function impressionOf(where: string, [, user, , history, shown]: string[], split?: Split): Impression {
  const odd = wordsIn(shown).find((each) => !/.-[01]$/.test(each));
  if (odd) throw inputError(`${where}: "${odd}" must end in -1 for a click, or in -0.`);
  const marked = (mark: string) => wordsIn(shown).flatMap((each) => (each.endsWith(mark) ? each.slice(0, -2) : []));
  const choice = { history: wordsIn(history), clicked: marked('-1'), skipped: marked('-0') };
  return { kind: 'impression', where, user, attributes: {}, ...choice, split };
}

/** MIND's `news.tsv` and `behaviors.tsv`. */
export const readMind: Reader = async (find) => {
  const news: { cells: string[] }[][] = [];
  const behaviours: Impression[][] = [];
  for (const [folder, split] of FOLDERS) {
    const articles = await find(`${folder}news.tsv`);
    const log = await find(`${folder}behaviors.tsv`);
    if (articles) news.push(await rowsOf(articles, ['id', 'category', 'subcategory', 'title']));
    const rows = log && (await rowsOf(log, ['id', 'user', 'time', 'history', 'impressions']));
    if (rows) behaviours.push(rows.map(({ where, cells }) => impressionOf(where, cells, split)));
  }
  if (news.length + behaviours.length === 0) return undefined;
  // The splits list many of the same articles.
  const items = new Map(news.flat().map(({ cells: [id, category, , title] }) => [id, { id, title, category }]));
  return { records: behaviours.flat(), listed: news.length ? { items: [...items.values()] } : {} };
};
