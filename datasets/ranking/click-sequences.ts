import * as z from 'zod';
import { inputError } from '../../shared/errors.js';
import { parseSettings } from '../../shared/settings.js';
import { indexByUniqueId, type RankingReader, readJsonEntries, readNonBlankLines } from './file-reading.js';
import { type Impression, type Item, type Split, withErrorLocation } from './records.js';

/** A training click keeps this much history. A held-out click keeps all of it, so that no seen item is recommended. */
const MAX_HISTORY = 50;

export const idsSchema = z.array(z.union([z.string().min(1), z.number().transform(String)]));

/** Leave-one-out: a user's last click is for testing, and the one before it for validation, if that leaves any. */
function getLeaveOneOutSplit(position: number, clickCount: number): Split {
  if (clickCount <= 2 || position < clickCount - 2) return 'train';
  return position === clickCount - 1 ? 'test' : 'validation';
}

/** Makes an impression of each of a user's clicks, which must be in time order. */
export function clicksToImpressions(user: string, clicks: readonly { where: string; item: string }[]): Impression[] {
  const items = clicks.map(({ item }) => item);
  return clicks.map(({ where, item }, i) => {
    const split = getLeaveOneOutSplit(i, clicks.length);
    const history = items.slice(split === 'train' ? Math.max(0, i - MAX_HISTORY) : 0, i);
    return { kind: 'impression', where, user, attributes: {}, history, clicked: [item], skipped: [], split };
  });
}

/** An item's title is its attributes, and its category is the most common of them among all items. */
function attributesToItems(itemAttributes: readonly { id: string; attributes: string[] }[]): Item[] {
  const counts = new Map<string, number>();
  for (const attribute of itemAttributes.flatMap(({ attributes }) => attributes))
    counts.set(attribute, (counts.get(attribute) ?? 0) + 1);
  return itemAttributes.map(({ id, attributes }) => ({
    id,
    title: attributes.join(' '),
    category: attributes.toSorted((a, b) => (counts.get(b) as number) - (counts.get(a) as number))[0],
  }));
}

/** Reads a line for each user, from `sequences.txt` or from S3-Rec's `NAME.txt` with `NAME_item2attributes.json`. */
export const readSequences: RankingReader = async (find) => {
  const attributesFileName = find.names.find((name) => name.endsWith('_item2attributes.json'));
  const file = await find(
    'sequences.txt',
    ...(attributesFileName ? [attributesFileName.replace(/_item2attributes\.json$/, '.txt')] : []),
  );
  if (!file && !attributesFileName) return undefined;
  const users = (await readNonBlankLines(file)).map(({ where, line }) => {
    const [user, ...items] = line.trim().split(/\s+/);
    if (items.length === 0) throw inputError(`${where}: it must have a user and then items, with spaces between them.`);
    return { where, user, items };
  });
  const records = [...indexByUniqueId(users, ({ user }) => user).values()].flatMap(({ where, user, items }) =>
    clicksToImpressions(
      user,
      items.map((item) => ({ where, item })),
    ),
  );
  if (!attributesFileName) return { records, listed: {} };
  const itemAttributes = (await readJsonEntries(await find(attributesFileName))).map(({ where, key, value }) => ({
    id: key,
    attributes: withErrorLocation(where, () => parseSettings(idsSchema, value)),
  }));
  return { records, listed: { items: attributesToItems(itemAttributes) } };
};
