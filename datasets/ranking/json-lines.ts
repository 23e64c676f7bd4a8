import { parseSettings } from '../../shared/settings.js';
import type { DataFile } from '../file.js';
import { byId, jsonOf, linesOf, type Reader } from './lines.js';
import { factsIn } from './quadruples.js';
import { at, itemSchema, type RankingRecord, rankingRecordOf, splits } from './records.js';

/** One file, of JSON Lines or of quadruples. */
export async function recordsIn(file: DataFile, groupBy?: string): Promise<RankingRecord[]> {
  const [first] = await linesOf(file);
  if (first?.line.includes('\t') && !/^\s*[[{]/.test(first.line)) return factsIn(file);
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
