import { inputError } from '../../shared/errors.js';
import { rowsByValue } from '../partition.js';
import { distinct } from './catalogue.js';
import { byId, type Find, type Reader, rowsOf } from './lines.js';
import type { Item } from './records.js';
import { impressionsOf } from './sequences.js';

const GENRES =
  "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western".split(
    ' ',
  );

/** MovieLens 1M's, by their lowest ages. */
const AGES = { 'under 18': 0, '18-24': 18, '25-34': 25, '35-44': 35, '45-49': 45, '50-55': 50, 'over 55': 56 };

function wholeNumber(where: string, what: string, cell: string): number {
  if (!/^\d+$/.test(cell)) throw inputError(`${where}: the ${what} must be a whole number, not "${cell}".`);
  return Number(cell);
}

async function filmsIn(find: Find): Promise<Item[] | undefined> {
  const file = await find('u.item');
  const rows = await rowsOf(file, ['id', 'title', 'two dates', '', 'address'], '|');
  return (
    file &&
    [...byId(rows, ({ cells }) => cells[0]).values()].map(({ cells: [id, title, ...rest] }) => {
      const genres = GENRES.filter((_, i) => rest[3 + i] === '1');
      return { id, title: `${title}. ${genres.join(', ')}`, category: genres[0] };
    })
  );
}

async function usersIn(find: Find): Promise<Map<string, Record<string, string>>> {
  const rows = await rowsOf(await find('u.user'), ['id', 'age', 'gender', 'occupation'], '|');
  return new Map(
    rows.map(({ where, cells: [id, years, gender, occupation] }) => {
      const age = Object.entries(AGES).findLast(([, least]) => wholeNumber(where, 'age', years) >= least);
      return [id, { gender, age: age?.[0] as string, occupation }];
    }),
  );
}

/** MovieLens 100K. Every rating counts as a click. */
export const readMovieLens: Reader = async (find, groupBy = '') => {
  const file = await find('u.data');
  const items = await filmsIn(find);
  if (!file && !items) return undefined;
  const users = await usersIn(find);
  const ratings = (await rowsOf(file, ['user', 'film', 'rating', 'time'])).map(({ where, cells }) => ({
    where,
    user: cells[0],
    item: cells[1],
    time: wholeNumber(where, 'time', cells[3]),
  }));

  const records = [...rowsByValue(ratings.map(({ user }) => user))].flatMap(([user, rows]) => {
    const own = rows.map((row) => ratings[row]).sort((a, b) => a.time - b.time);
    const attributes = users.get(user) ?? {};
    return impressionsOf(user, own).map((record) => ({ ...record, attributes, group: attributes[groupBy] }));
  });
  const listed = (await rowsOf(await find('u.occupation'), ['name'])).map(({ cells: [name] }) => name);
  const occupation = distinct([...listed, ...[...users.values()].map((user) => user.occupation)]);
  const attributes = { gender: ['F', 'M'], age: Object.keys(AGES), ...(occupation.length > 0 && { occupation }) };
  return { records, listed: { items, attributes } };
};
