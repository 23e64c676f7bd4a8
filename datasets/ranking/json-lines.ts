import { inputError } from '../../shared/errors.js';
import { parseSettings } from '../../shared/settings.js';
import type { DataFile } from '../data-file.js';
import { readAllText } from '../formats/text-stream.js';
import { createDocument } from './documents.js';
import { indexByUniqueId, type RankingReader, readJsonValues, readNonBlankLines } from './file-reading.js';
import { readFacts } from './quadruples.js';
import { itemSchema, parseRankingRecord, type RankingRecord, splits, withErrorLocation } from './records.js';

/** Reads a single file: JSON Lines, quadruples, or one document in plain text or Markdown. */
export async function readRecordFile(file: DataFile, groupBy?: string): Promise<RankingRecord[]> {
  const [first] = await readNonBlankLines(file);
  if (first?.line.includes('\t') && !/^\s*[[{]/.test(first.line)) return readFacts(file);
  const [, title] = /([^/\\]+)\.(?:md|txt)(?:\.gz)?$/i.exec(file.name) ?? [];
  if (title && !/^\s*\[?\s*\{/.test(first?.line))
    return [createDocument({ id: title, title, text: await readAllText(file) }, file.name)];
  if (first && /\.csv(\.gz)?$/i.test(file.name) && !/^\s*[[{]/.test(first.line))
    throw inputError(`${file.name} is no interaction log. It needs a header with the columns user, item and time.`);
  return (await readJsonValues(file)).map(({ where, value }) => parseRankingRecord(value, where, groupBy));
}

/** Reads a folder with a JSON Lines file for each split, and `items.jsonl` for the catalogue. */
export const readJsonLines: RankingReader = async (find, groupBy) => {
  const itemsFile = await find('items.jsonl');
  if (!itemsFile && !(await find('train.jsonl'))) return undefined;
  const items = (await readJsonValues(itemsFile)).map(({ where, value }) => ({
    where,
    item: withErrorLocation(where, () => parseSettings(itemSchema, value)),
  }));
  indexByUniqueId(items, ({ item }) => item.id);
  const records: RankingRecord[][] = [];
  for (const split of splits) {
    const file = await find(`${split}.jsonl`);
    if (file) records.push((await readRecordFile(file, groupBy)).map((record) => ({ split, ...record })));
  }
  return { records: records.flat(), listed: itemsFile ? { items: items.map(({ item }) => item) } : {} };
};
