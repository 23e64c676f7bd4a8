import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import type { DataFile } from '../data-file.js';
import { parseJson } from '../formats/parse-json.js';
import { forEachLine } from '../formats/text-stream.js';
import type { Catalogue } from './catalogue.js';
import type { RankingRecord } from './records.js';

/** Opens the first of the named files that a dataset's folder has, whether gzipped or not. */
export interface FileFinder {
  (...names: string[]): Promise<DataFile | undefined>;
  /** The names of the folder's top-level files, without `.gz`. */
  readonly names: readonly string[];
}

/** Opens the first top-level file whose name matches. */
export const findMatchingFile = (find: FileFinder, pattern: RegExp) =>
  find(...find.names.filter((name) => pattern.test(name)));

/** Reads one layout, or returns undefined if the folder has another. The field `groupBy` gives each record's `group`. */
export type RankingReader = (
  find: FileFinder,
  groupBy?: string,
) => Promise<{ records: RankingRecord[]; listed: Partial<Catalogue> } | undefined>;

/** Each line that is not blank, with its location. A missing file has none. */
export async function readNonBlankLines(file: DataFile | undefined): Promise<{ where: string; line: string }[]> {
  const lines: { where: string; line: string }[] = [];
  if (file)
    await forEachLine(file, (line, lineNumber) => lines.push({ where: `${file.name}, line ${lineNumber}`, line }));
  return lines;
}

/**
 * Reads rows that must have at least as many cells as `columns`. A title may contain bare quotes, so a row is unquoted
 * only if all its cells are quoted.
 */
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

/** The values in a JSON Lines file, or in a file that is one JSON array. */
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

/** Maps ids to rows. Throws if two rows have the same id. */
export function indexByUniqueId<Row extends { where: string }>(rows: readonly Row[], getId: (row: Row) => string) {
  const rowsById = new Map<string, Row>();
  for (const row of rows) {
    const earlier = rowsById.get(getId(row));
    if (earlier) throw inputError(`${row.where}: "${getId(row)}" is also at ${earlier.where}.`);
    rowsById.set(getId(row), row);
  }
  return rowsById;
}
