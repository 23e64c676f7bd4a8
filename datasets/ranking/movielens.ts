import { inputError } from '../../shared/errors.js';
import { groupIndicesByValue } from '../partition.js';
import { sortedUnique } from './catalogue.js';
import { clicksToImpressions } from './click-sequences.js';
import { type FileFinder, indexByUniqueId, type RankingReader, readDelimitedRows } from './file-reading.js';
import type { Item } from './records.js';

const GENRES =
  "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western".split(
    ' ',
  );

/** The age bands of MovieLens 1M, each with its lowest age. */
const AGE_BANDS = { 'under 18': 0, '18-24': 18, '25-34': 25, '35-44': 35, '45-49': 45, '50-55': 50, 'over 55': 56 };

function parseWholeNumber(where: string, fieldName: string, cell: string): number {
  if (!/^\d+$/.test(cell)) throw inputError(`${where}: the ${fieldName} must be a whole number, not "${cell}".`);
  return Number(cell);
}

async function readFilms(find: FileFinder): Promise<Item[] | undefined> {
  const file = await find('u.item');
  const rows = await readDelimitedRows(file, ['id', 'title', 'two dates', '', 'address'], '|');
  return (
    file &&
    [...indexByUniqueId(rows, ({ cells }) => cells[0]).values()].map(({ cells: [id, title, ...rest] }) => {
      const genres = GENRES.filter((_, i) => rest[3 + i] === '1');
      return { id, title: `${title}. ${genres.join(', ')}`, category: genres[0] };
    })
  );
}

async function readUsers(find: FileFinder): Promise<Map<string, Record<string, string>>> {
  const rows = await readDelimitedRows(await find('u.user'), ['id', 'age', 'gender', 'occupation'], '|');
  return new Map(
    rows.map(({ where, cells: [id, years, gender, occupation] }) => {
      const age = Object.entries(AGE_BANDS).findLast(([, minAge]) => parseWholeNumber(where, 'age', years) >= minAge);
      return [id, { gender, age: age?.[0] as string, occupation }];
    }),
  );
}

/** Reads MovieLens 100K. Every rating counts as a click. */
export const readMovieLens: RankingReader = async (find, groupBy = '') => {
  const file = await find('u.data');
  const items = await readFilms(find);
  if (!file && !items) return undefined;
  const users = await readUsers(find);
  const ratings = (await readDelimitedRows(file, ['user', 'film', 'rating', 'time'])).map(({ where, cells }) => ({
    where,
    user: cells[0],
    item: cells[1],
    time: parseWholeNumber(where, 'time', cells[3]),
  }));

  const records = [...groupIndicesByValue(ratings.map(({ user }) => user))].flatMap(([user, rows]) => {
    const userRatings = rows.map((row) => ratings[row]).sort((a, b) => a.time - b.time);
    const attributes = users.get(user) ?? {};
    return clicksToImpressions(user, userRatings).map((record) => ({
      ...record,
      attributes,
      group: attributes[groupBy],
    }));
  });
  const declaredOccupations = (await readDelimitedRows(await find('u.occupation'), ['name'])).map(
    ({ cells: [name] }) => name,
  );
  const occupation = sortedUnique([...declaredOccupations, ...[...users.values()].map((user) => user.occupation)]);
  const attributes = { gender: ['F', 'M'], age: Object.keys(AGE_BANDS), ...(occupation.length > 0 && { occupation }) };
  return { records, listed: { items, attributes } };
};
