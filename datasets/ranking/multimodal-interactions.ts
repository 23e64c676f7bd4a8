import * as z from 'zod';
import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { parseSettings } from '../../shared/settings.js';
import type { DataFile } from '../data-file.js';
import { readArrayStream } from '../formats/array-file.js';
import { sortedUnique } from './catalogue.js';
import { clicksToImpressions, idsSchema } from './click-sequences.js';
import { type FileFinder, findMatchingFile, type RankingReader, readJsonEntries } from './file-reading.js';
import { type Listing, withErrorLocation } from './records.js';
import { plainTextSchema as text } from './strip-html.js';

/** One view, such as the image's features, of each item. It is null for an item that lacks it. */
type ViewByItem = Map<string, Listing['views'][string]>;

const CODE_WIDTH = 64;

const itemTextSchema = z.object({ title: text, description: text });

/** Row i is item i's view. It counts as missing if `NAME.mask.npy` has a 0 for it, or if it is all 0 or has a NaN. */
async function readFeatureView(find: FileFinder, name: string): Promise<ViewByItem> {
  const read = async (file?: DataFile) => file && readArrayStream(file);
  const matrix = await read(await find(name));
  const mask = await read(await find(name.replace(/npy$/, 'mask.npy')));
  if (matrix?.shape.length !== 2 || Array.isArray(matrix.values))
    throw inputError(`${matrix?.name ?? name} must be a matrix of numbers, with a row for each item.`);
  const [rows, width] = matrix.shape;
  const values = Float32Array.from(matrix.values as ArrayLike<number>);
  if (mask && mask.values.length !== rows)
    throw inputError(`${mask.name} must have ${rows} values, one for each item.`);
  return new Map(
    range(rows).map((item) => {
      const row = values.subarray(item * width, (item + 1) * width);
      const isPresent = mask?.values[item] !== 0 && row.some(Boolean) && row.every(Number.isFinite);
      return [String(item), isPresent ? row : null];
    }),
  );
}

/**
 * Reads the semantic IDs of another quantiser, whose codebooks we lack. Each code is embedded as a random vector, and
 * each level has half the weight of the one before.
 */
async function readCodeView(file: DataFile | undefined): Promise<ViewByItem> {
  const embedCodes = (codes: readonly string[]) => {
    const directions = codes.map((code, level) => new SeededRandom('code', level, code));
    return new Float32Array(CODE_WIDTH).map(() =>
      directions.reduce((sum, direction, level) => sum + direction.normal() / 2 ** level, 0),
    );
  };
  return new Map(
    (await readJsonEntries(file)).map(({ where, key, value }) => [
      key,
      embedCodes(withErrorLocation(where, () => parseSettings(idsSchema.min(1), value))),
    ]),
  );
}

/**
 * The layout of UnpairGR and MQL4GRec. `NAME.inter.json` has each user's items, and `NAME.item.json` their texts. The views are
 * the files `NAME.VIEW.npy`, or else `NAME.index_VIEW.json`, or else the titles and the descriptions.
 */
export const readInteractions: RankingReader = async (find) => {
  const users = await findMatchingFile(find, /\.inter\.json$/);
  const texts = await findMatchingFile(find, /\.item\.json$/);
  if (!users && !texts) return undefined;
  const impressions = (await readJsonEntries(users)).flatMap(({ where, key, value }) =>
    clicksToImpressions(
      key,
      withErrorLocation(where, () => parseSettings(idsSchema, value)).map((item) => ({ where, item })),
    ),
  );
  const items = new Map(
    (await readJsonEntries(texts)).map(({ where, key, value }) => [
      key,
      withErrorLocation(where, () => parseSettings(itemTextSchema, value)),
    ]),
  );

  const views = new Map<string, ViewByItem>();
  // Only the first kind of file that the folder has is used.
  const matchFiles = (pattern: RegExp) =>
    views.size ? [] : find.names.map((name) => pattern.exec(name)).filter((match) => match !== null);
  for (const [name, view] of matchFiles(/^[^.]+\.(.+)(?<!\.mask)\.npy$/))
    views.set(view, await readFeatureView(find, name));
  for (const [name, view] of matchFiles(/^.*\.index_(.+)\.json$/))
    views.set(view, await readCodeView(await find(name)));
  if (!views.size) {
    for (const view of ['title', 'description'] as const)
      views.set(view, new Map([...items].map(([id, item]) => [id, item[view] || null])));
  }

  const ids = sortedUnique([
    ...items.keys(),
    ...[...views.values()].flatMap((view) => [...view.keys()]),
    ...impressions.map(({ clicked }) => clicked[0]),
  ]);
  const listings = ids
    .map((item): Listing => {
      const itemViews = Object.fromEntries([...views].map(([name, view]) => [name, view.get(item) ?? null]));
      return { kind: 'listing', where: `${(texts ?? users)?.name}, item ${item}`, item, views: itemViews };
    })
    .filter((listing) => Object.values(listing.views).some(Boolean));
  return {
    records: [...impressions, ...listings],
    listed: { items: ids.map((id) => ({ id, title: items.get(id)?.title ?? '' })) },
  };
};
