import * as z from 'zod';
import { inputError } from '../../shared/errors.js';
import { parseSettings } from '../../shared/settings.js';
import { byId, entriesOf, linesOf, type Reader } from './lines.js';
import { at, type Impression, type Item } from './records.js';

/** No model reads more. A held-out click has its whole history, so that nothing seen is recommended again. */
const HISTORY = 50;

export const idsSchema = z.array(z.union([z.string().min(1), z.number().transform(String)]));

/** One for each of a user's clicks, which are in time order. The last is the test, and the one before it the validation. */
export function impressionsOf(user: string, clicks: readonly { where: string; item: string }[]): Impression[] {
  const items = clicks.map(({ item }) => item);
  return clicks.map(({ where, item }, i) => {
    const split = (clicks.length > 2 && (['test', 'validation'] as const)[clicks.length - 1 - i]) || 'train';
    const history = items.slice(split === 'train' ? Math.max(0, i - HISTORY) : 0, i);
    return { kind: 'impression', where, user, attributes: {}, history, clicked: [item], skipped: [], split };
  });
}

/** An item's attributes are the words of its title. Its category is the one that most other items have too. */
function itemsOf(listed: readonly { id: string; attributes: string[] }[]): Item[] {
  const counts = new Map<string, number>();
  for (const each of listed.flatMap(({ attributes }) => attributes)) counts.set(each, (counts.get(each) ?? 0) + 1);
  return listed.map(({ id, attributes }) => ({
    id,
    title: attributes.join(' '),
    category: attributes.toSorted((a, b) => (counts.get(b) as number) - (counts.get(a) as number))[0],
  }));
}

/** A line for each user, in `sequences.txt`, or as S3-Rec has them in `NAME.txt` beside `NAME_item2attributes.json`. */
export const readSequences: Reader = async (find) => {
  const described = find.names.find((name) => name.endsWith('_item2attributes.json'));
  const file = await find(
    'sequences.txt',
    ...(described ? [described.replace(/_item2attributes\.json$/, '.txt')] : []),
  );
  if (!file && !described) return undefined;
  const users = (await linesOf(file)).map(({ where, line }) => {
    const [user, ...items] = line.trim().split(/\s+/);
    if (items.length === 0) throw inputError(`${where}: it must have a user and then items, with spaces between them.`);
    return { where, user, items };
  });
  const records = [...byId(users, ({ user }) => user).values()].flatMap(({ where, user, items }) =>
    impressionsOf(
      user,
      items.map((item) => ({ where, item })),
    ),
  );
  if (!described) return { records, listed: {} };
  const listed = (await entriesOf(await find(described))).map(({ where, key, value }) => ({
    id: key,
    attributes: at(where, () => parseSettings(idsSchema, value)),
  }));
  return { records, listed: { items: itemsOf(listed) } };
};
