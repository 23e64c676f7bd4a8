import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/records.js';
import type { DataFile } from '../file.js';
import { parseJson } from '../formats/json.js';
import { inWholeLines, withText } from '../formats/text.js';
import type { Catalogue } from './catalogue.js';
import type { RankingRecord } from './records.js';

/** Gives the file of this name within a data set, packed or not, if there is one. */
export interface Find {
  (...names: string[]): Promise<DataFile | undefined>;
  /** Those at its top, without any `.gz`. */
  readonly names: readonly string[];
}

/** The first file whose name fits. */
export const findLike = (find: Find, pattern: RegExp) => find(...find.names.filter((name) => pattern.test(name)));

/** Gives nothing if the files are not in its format. `groupBy` names a field to note for each record. */
export type Reader = (
  find: Find,
  groupBy?: string,
) => Promise<{ records: RankingRecord[]; listed: Partial<Catalogue> } | undefined>;

/** Those that are not blank. A missing file has none. */
export async function linesOf(file: DataFile | undefined): Promise<{ where: string; line: string }[]> {
  if (!file) return [];
  return withText(file, async (pieces) => {
    const lines = [];
    let number = 0;
    for await (const piece of inWholeLines(file.name, pieces))
      for (const line of piece.slice(0, -1).split('\n')) {
        number++;
        if (line.trim()) lines.push({ where: `${file.name}, line ${number}`, line });
      }
    return lines;
  });
}

/** Rows that have at least the `columns` named. A title may hold bare quotes, so quoting counts only if every cell has it. */
export async function rowsOf(file: DataFile | undefined, columns: readonly string[], separator = '\t') {
  return (await linesOf(file)).map(({ where, line }) => {
    const written = line.split(separator).map((cell) => cell.trim());
    const quoted = written.every((cell) => /^".*"$/.test(cell));
    const cells = quoted ? written.map((cell) => cell.slice(1, -1).replaceAll('""', '"')) : written;
    if (cells.length >= columns.length) return { where, cells };
    const between = separator === '\t' ? 'tabs' : `"${separator}"`;
    throw inputError(`${where}: it must have ${columns.join(', ')}, with ${between} between them.`);
  });
}

/** Each value of JSON Lines, or of one JSON array. */
export async function jsonOf(file: DataFile | undefined): Promise<{ where: string; value: unknown }[]> {
  const lines = await linesOf(file);
  if (!file || !/^\s*\[/.test(lines[0]?.line))
    return lines.map(({ where, line }) => ({ where, value: parseJson(line, where) }));
  const values = parseJson(lines.map(({ line }) => line).join('\n'), file.name) as unknown[];
  return values.map((value, i) => ({ where: `${file.name}, record ${i + 1}`, value }));
}

/** The entries of a file that is one JSON object. */
export async function entriesOf(file: DataFile | undefined): Promise<{ where: string; key: string; value: unknown }[]> {
  if (!file) return [];
  const whole = parseJson((await linesOf(file)).map(({ line }) => line).join('\n'), file.name);
  if (!isRecord(whole)) throw inputError(`${file.name} must hold one JSON object.`);
  return Object.entries(whole).map(([key, value]) => ({ where: `${file.name}, key "${key}"`, key, value }));
}

/** Throws at the second of two rows that have one id. */
export function byId<Row extends { where: string }>(rows: readonly Row[], idOf: (row: Row) => string) {
  const found = new Map<string, Row>();
  for (const row of rows) {
    const earlier = found.get(idOf(row));
    if (earlier) throw inputError(`${row.where}: "${idOf(row)}" is also at ${earlier.where}.`);
    found.set(idOf(row), row);
  }
  return found;
}
