import * as z from 'zod';
import { parseSettings } from '../../shared/settings.js';
import type { DataFile } from '../data-file.js';
import { parseJson } from '../formats/parse-json.js';
import { groupIndicesByValue } from '../partition.js';
import { sortedUnique } from './catalogue.js';
import { clicksToImpressions } from './click-sequences.js';
import { findMatchingFile, type RankingReader, readNonBlankLines } from './file-reading.js';
import { type Listing, withErrorLocation } from './records.js';
import { plainTextSchema as text } from './strip-html.js';

const MIN_INTERACTIONS = 5;

const reviewSchema = z.object({ reviewerID: z.string().min(1), asin: z.string().min(1), unixReviewTime: z.number() });
const categoryPath = z.array(z.string());
const metadataSchema = z.object({
  asin: z.string(),
  title: text,
  description: text,
  categories: z.array(categoryPath).optional(),
  category: categoryPath.optional(),
});

const PYTHON_LITERALS: Record<string, string> = { True: 'true', False: 'false', None: 'null' };
const ESCAPES: Record<string, string> = { n: '\n', r: '\r', t: '\t' };

/** Matches a Python string in single or double quotes, with its contents as a group, or a constant. */
const PYTHON_TOKEN = /u?'((?:[^'\\]|\\.)*)'|u?"((?:[^"\\]|\\.)*)"|True|False|None/g;

const unescapePython = (contents: string) =>
  contents.replace(/\\(x[\da-f]{2}|u[\da-f]{4}|.)/gi, (_, code: string) =>
    code.length > 1 ? String.fromCharCode(Number.parseInt(code.slice(1), 16)) : (ESCAPES[code] ?? code),
  );

/** The 2014 edition's metadata are Python literals. They are rewritten as JSON, and never evaluated. */
export const pythonToJson = (literal: string) =>
  literal.replace(PYTHON_TOKEN, (token, singleQuoted?: string, doubleQuoted?: string) => {
    const contents = singleQuoted ?? doubleQuoted;
    return contents === undefined ? PYTHON_LITERALS[token] : JSON.stringify(unescapePython(contents));
  });

const readRows = async <Schema extends z.ZodType<object>>(file: DataFile | undefined, schema: Schema) =>
  (await readNonBlankLines(file)).map(({ where, line }) => {
    const value = parseJson(pythonToJson(line), where);
    return { where, ...withErrorLocation(where, () => parseSettings(schema, value)) };
  });

/** The k-core: the largest subset of the clicks in which every user and every item has at least `minCount`. */
export function filterToKCore<Click extends { user: string; item: string }>(
  clicks: readonly Click[],
  minCount = MIN_INTERACTIONS,
): readonly Click[] {
  const [users, items] = (['user', 'item'] as const).map((key) =>
    groupIndicesByValue(clicks.map((click) => click[key])),
  );
  const remaining = clicks.filter(
    ({ user, item }) => Math.min(users.get(user)?.length ?? 0, items.get(item)?.length ?? 0) >= minCount,
  );
  return remaining.length === clicks.length ? remaining : filterToKCore(remaining, minCount);
}

/** Amazon's reviews as Julian McAuley publishes them. Every review in their 5-core counts as a click. */
export const readAmazonReviews: RankingReader = async (find) => {
  const reviews = await findMatchingFile(find, /^reviews.*\.json$/);
  const meta = await findMatchingFile(find, /^meta.*\.json$/);
  if (!reviews) return undefined;
  const clicks = filterToKCore(
    (await readRows(reviews, reviewSchema)).map(({ where, reviewerID, asin, unixReviewTime }) => ({
      where,
      user: reviewerID,
      item: asin,
      time: unixReviewTime,
    })),
  ).toSorted((a, b) => a.time - b.time);
  const impressions = [...groupIndicesByValue(clicks.map(({ user }) => user))].flatMap(([user, rows]) =>
    clicksToImpressions(
      user,
      rows.map((row) => clicks[row]),
    ),
  );
  const ids = sortedUnique(clicks.map(({ item }) => item));
  const metadataById = new Map((await readRows(meta, metadataSchema)).map((row) => [row.asin, row]));
  const items = ids.map((id) => {
    const itemMetadata = metadataById.get(id);
    // All the items of a file have the same top category, so it is dropped.
    const categories = (itemMetadata?.categories?.[0] ?? itemMetadata?.category)?.slice(1);
    return { id, title: itemMetadata?.title ?? '', category: categories?.[0], categories };
  });
  const listings = ids
    .flatMap((id) => metadataById.get(id) ?? [])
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
