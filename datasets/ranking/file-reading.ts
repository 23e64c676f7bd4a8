import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import type { DataFile } from '../data-file.js';
import { parseJson } from '../formats/json.js';
import { chunkByLines, withTextStream } from '../formats/text-stream.js';
import type { Catalogue } from './catalogue.js';
import type { RankingRecord } from './records.js';

/** Gives the file of this name within a data set, packed or not, if there is one. */
export interface FileFinder {
  (...names: string[]): Promise<DataFile | undefined>;
  /** Those at its top, without any `.gz`. */
  readonly names: readonly string[];
}

/** The first file whose name fits. */
export const findMatchingFile = (find: FileFinder, pattern: RegExp) =>
  find(...find.names.filter((name) => pattern.test(name)));

/** Gives nothing if the files are not in its format. `groupBy` names a field to note for each record. */
export type RankingReader = (
  find: FileFinder,
  groupBy?: string,
) => Promise<{ records: RankingRecord[]; listed: Partial<Catalogue> } | undefined>;

/** Those that are not blank. A missing file has none. */
export async function readNonBlankLines(file: DataFile | undefined): Promise<{ where: string; line: string }[]> {
  if (!file) return [];
  return withTextStream(file, async (chunks) => {
    const lines = [];
    let lineNumber = 0;
    for await (const chunk of chunkByLines(file.name, chunks))
      for (const line of chunk.slice(0, -1).split('\n')) {
        lineNumber++;
        if (line.trim()) lines.push({ where: `${file.name}, line ${lineNumber}`, line });
      }
    return lines;
  });
}

/** Rows that have at least the `columns` named. A title may hold bare quotes, so quoting counts only if every cell has it. */
export async function readDelimitedRows(file: DataFile | undefined, columns: readonly string[], separator = '\t') {
  return (await readNonBlankLines(file)).map(({ where, line }) => {
    const rawCells = line.split(separator).map((cell) => cell.trim());
    const quoted = rawCells.every((cell) => /^".*"$/.test(cell));
    const cells = quoted ? rawCells.map((cell) => cell.slice(1, -1).replaceAll('""', '"')) : rawCells;
    if (cells.length >= columns.length) return { where, cells };
    const separatorName = separator === '\t' ? 'tabs' : `"${separator}"`;
    throw inputError(`${where}: it must have ${columns.join(', ')}, with ${separatorName} between them.`);
  });
}

/** Each value of JSON Lines, or of one JSON array. */
export async function readJsonValues(file: DataFile | undefined): Promise<{ where: string; value: unknown }[]> {
  const lines = await readNonBlankLines(file);
  if (!file || !/^\s*\[/.test(lines[0]?.line))
    return lines.map(({ where, line }) => ({ where, value: parseJson(line, where) }));
  const values = parseJson(lines.map(({ line }) => line).join('\n'), file.name) as unknown[];
  return values.map((value, i) => ({ where: `${file.name}, record ${i + 1}`, value }));
}

/** The entries of a file that is one JSON object. */
export async function readJsonEntries(
  file: DataFile | undefined,
): Promise<{ where: string; key: string; value: unknown }[]> {
  if (!file) return [];
  const parsed = parseJson((await readNonBlankLines(file)).map(({ line }) => line).join('\n'), file.name);
  if (!isRecord(parsed)) throw inputError(`${file.name} must hold one JSON object.`);
  return Object.entries(parsed).map(([key, value]) => ({ where: `${file.name}, key "${key}"`, key, value }));
}

/** Throws at the second of two rows that have one id. */
export function indexByUniqueId<Row extends { where: string }>(rows: readonly Row[], getId: (row: Row) => string) {
  const rowsById = new Map<string, Row>();
  for (const row of rows) {
    const earlier = rowsById.get(getId(row));
    if (earlier) throw inputError(`${row.where}: "${getId(row)}" is also at ${earlier.where}.`);
    rowsById.set(getId(row), row);
  }
  return rowsById;
}
