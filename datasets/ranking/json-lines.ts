import { parseSettings } from '../../shared/settings.js';
import type { DataFile } from '../file.js';
import { wholeText } from '../formats/text.js';
import { byId, jsonOf, linesOf, type Reader } from './lines.js';
import { factsIn } from './quadruples.js';
import { at, itemSchema, type RankingRecord, rankingRecordOf, splits } from './records.js';

/** One file: of JSON Lines, of quadruples, or else a document in plain text or Markdown. */
export async function recordsIn(file: DataFile, groupBy?: string): Promise<RankingRecord[]> {
  const [first] = await linesOf(file);
  if (first?.line.includes('\t') && !/^\s*[[{]/.test(first.line)) return factsIn(file);
  const [, title] = /([^/\\]+)\.(?:md|txt)(?:\.gz)?$/i.exec(file.name) ?? [];
  if (title && !/^\s*\[?\s*\{/.test(first?.line))
    return [rankingRecordOf({ id: title, title, text: await wholeText(file) }, file.name)];
  return (await jsonOf(file)).map(({ where, value }) => rankingRecordOf(value, where, groupBy));
}

/** A file for each split, and `items.jsonl` for the catalogue. */
export const readJsonLines: Reader = async (find, groupBy) => {
  const listing = await find('items.jsonl');
  if (!listing && !(await find('train.jsonl'))) return undefined;
  const items = (await jsonOf(listing)).map(({ where, value }) => ({
    where,
    item: at(where, () => parseSettings(itemSchema, value)),
  }));
  byId(items, ({ item }) => item.id);
  const records: RankingRecord[][] = [];
  for (const split of splits) {
    const file = await find(`${split}.jsonl`);
    if (file) records.push((await recordsIn(file, groupBy)).map((record) => ({ split, ...record })));
  }
  return { records: records.flat(), listed: listing ? { items: items.map(({ item }) => item) } : {} };
};
