import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import type { DataFile } from '../data-file.js';
import { indexByUniqueId, type RankingReader, readDelimitedRows, readNonBlankLines } from './file-reading.js';
import { parseSnapshotTime } from './parse-fact-time.js';
import type { Fact, Split } from './records.js';

const SPLITS: [string, Split][] = [
  ['train', 'train'],
  ['valid', 'validation'],
  ['test', 'test'],
];
const MAX_COUNT = 2 ** 24;

/** Reads a list such as `entity2id.txt`, and returns the names by id. An id with no name is its own name. */
async function readNames(file: DataFile | undefined, count?: number): Promise<string[] | undefined> {
  if (!file) return count ? range(count).map(String) : undefined;
  const rows = await readDelimitedRows(file, ['name', 'id']);
  // This only checks that no name repeats.
  indexByUniqueId(rows, ({ cells: [name] }) => name);
  const names: string[] = [];
  for (const { where, cells } of indexByUniqueId(rows, ({ cells }) => cells[1]).values()) {
    if (!/^\d+$/.test(cells[1]) || Number(cells[1]) >= MAX_COUNT)
      throw inputError(`${where}: the id must be a whole number below ${MAX_COUNT}, not "${cells[1]}".`);
    names[Number(cells[1])] = cells[0];
  }
  return Array.from(names, (name, id) => name ?? String(id));
}

const resolveName = (cell: string, names?: readonly string[]) =>
  /^\d+(\.0)?$/.test(cell) ? (names?.[Number(cell)] ?? String(Number(cell))) : cell;

export async function readFacts(file: DataFile | undefined, split?: Split, entities?: string[], relations?: string[]) {
  return (await readDelimitedRows(file, ['subject', 'relation', 'object', 'time'])).map(({ where, cells }): Fact => {
    const time = parseSnapshotTime(cells[3]);
    if (time === undefined) throw inputError(`${where}: the time must be a number or a date such as 2014-12-31.`);
    if (cells.slice(0, 3).includes('')) throw inputError(`${where}: a subject, relation or object is empty.`);
    const subject = resolveName(cells[0], entities);
    const object = resolveName(cells[2], entities);
    return { kind: 'fact', where, subject, relation: resolveName(cells[1], relations), object, time, split };
  });
}

/** Reads a temporal knowledge graph: `train.txt`, `valid.txt` and `test.txt`, with ids or names, and optional id lists. */
export const readQuadruples: RankingReader = async (find) => {
  if (!(await find('train.txt', 'train.tsv', 'entity2id.txt', 'stat.txt'))) return undefined;
  const [statLine] = await readNonBlankLines(await find('stat.txt'));
  const counts = statLine?.line.trim().split(/\s+/, 2).map(Number) ?? [];
  if (!counts.every((count) => Number.isInteger(count) && count > 0 && count < MAX_COUNT))
    throw inputError(`${statLine.where}: it must have the numbers of entities and of relations.`);
  const entities = await readNames(await find('entity2id.txt'), counts[0]);
  const relations = await readNames(await find('relation2id.txt'), counts[1]);
  const facts: Fact[][] = [];
  for (const [name, split] of SPLITS)
    facts.push(await readFacts(await find(`${name}.txt`, `${name}.tsv`), split, entities, relations));
  return { records: facts.flat(), listed: { items: entities?.map((id) => ({ id, title: '' })), relations } };
};
