import * as z from 'zod';
import { parseSettings } from '../../shared/settings.js';
import type { DataFile } from '../file.js';
import { parseJson } from '../formats/json.js';
import { rowsByValue } from '../partition.js';
import { distinct } from './catalogue.js';
import { findLike, linesOf, type Reader } from './lines.js';
import { textSchema as text } from './markup.js';
import { at, type Listing } from './records.js';
import { impressionsOf } from './sequences.js';

const CORE = 5;

const review = z.object({ reviewerID: z.string().min(1), asin: z.string().min(1), unixReviewTime: z.number() });
const path = z.array(z.string());
const metadata = z.object({
  asin: z.string(),
  title: text,
  description: text,
  categories: z.array(path).optional(),
  category: path.optional(),
});

const WORDS: Record<string, string> = { True: 'true', False: 'false', None: 'null' };
const ESCAPES: Record<string, string> = { n: '\n', r: '\r', t: '\t' };

/** The metadata of 2014 are Python literals. They are rewritten as JSON, and never evaluated. */
export const pythonToJson = (literal: string) =>
  literal.replace(/u?'((?:[^'\\]|\\.)*)'|u?"((?:[^"\\]|\\.)*)"|True|False|None/g, (word, single, double) =>
    (single ?? double) === undefined
      ? WORDS[word]
      : JSON.stringify(
          (single ?? double).replace(/\\(x[\da-f]{2}|u[\da-f]{4}|.)/gi, (_: string, code: string) =>
            code.length > 1 ? String.fromCharCode(Number.parseInt(code.slice(1), 16)) : (ESCAPES[code] ?? code),
          ),
        ),
  );

const rowsIn = async <Schema extends z.ZodType<object>>(file: DataFile | undefined, schema: Schema) =>
  (await linesOf(file)).map(({ where, line }) => {
    const value = parseJson(pythonToJson(line), where);
    return { where, ...at(where, () => parseSettings(schema, value)) };
  });

/** The most of the clicks in which every user and every item has at least `least`. */
export function coreOf<Click extends { user: string; item: string }>(
  clicks: readonly Click[],
  least = CORE,
): readonly Click[] {
  const [users, items] = (['user', 'item'] as const).map((key) => rowsByValue(clicks.map((click) => click[key])));
  const kept = clicks.filter(
    ({ user, item }) => Math.min(users.get(user)?.length ?? 0, items.get(item)?.length ?? 0) >= least,
  );
  return kept.length === clicks.length ? kept : coreOf(kept, least);
}

/** Amazon's reviews as McAuley publishes them. Every review in their 5-core counts as a click. */
export const readReviews: Reader = async (find) => {
  const reviews = await findLike(find, /^reviews.*\.json$/);
  const meta = await findLike(find, /^meta.*\.json$/);
  if (!reviews) return undefined;
  const clicks = coreOf(
    (await rowsIn(reviews, review)).map(({ where, reviewerID, asin, unixReviewTime }) => ({
      where,
      user: reviewerID,
      item: asin,
      time: unixReviewTime,
    })),
  ).toSorted((a, b) => a.time - b.time);
  const impressions = [...rowsByValue(clicks.map(({ user }) => user))].flatMap(([user, rows]) =>
    impressionsOf(
      user,
      rows.map((row) => clicks[row]),
    ),
  );
  const ids = distinct(clicks.map(({ item }) => item));
  const described = new Map((await rowsIn(meta, metadata)).map((each) => [each.asin, each]));
  const items = ids.map((id) => {
    const own = described.get(id);
    // The top category is that of the whole file.
    const categories = (own?.categories?.[0] ?? own?.category)?.slice(1);
    return { id, title: own?.title ?? '', category: categories?.[0], categories };
  });
  const listings = ids
    .flatMap((id) => described.get(id) ?? [])
    .map(
      ({ where, asin, title, description }): Listing => ({
        kind: 'listing',
        where,
        item: asin,
        views: { title: title || null, description: description || null },
      }),
    );
  return { records: [...impressions, ...listings], listed: { items } };
};
