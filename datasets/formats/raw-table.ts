import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import type { DataFile } from '../data-file.js';
import { readJsonValues } from '../ranking/file-reading.js';
import { createReadOptions, type ReadOptions } from '../read-options.js';
import type { DecimalMark } from '../tables/cells.js';
import { parseWithQuoteFallback } from './csv.js';
import { readTextHead } from './text-stream.js';

/** A table whose cells are as the file has them, for ids and file names, in which `007` is not 7. */
export interface RawTable {
  readonly source: string;
  readonly names: readonly string[];
  readonly mark?: DecimalMark;
  /** `where` is the file and line, for error messages. */
  readonly rows: readonly { where: string; cells: readonly unknown[] }[];
}

const readRawCsv = (file: DataFile, options: ReadOptions): Promise<RawTable> =>
  parseWithQuoteFallback(file, options, ({ source, names, mark, placeOf }) => {
    const rows: RawTable['rows'][number][] = [];
    return {
      add: (cells, line) => rows.push({ where: placeOf(line), cells: cells.map((cell) => cell.trim()) }),
      finish: () => ({ source, names, mark, rows }),
    };
  });

export function recordsToRawTable(source: string, records: readonly { where: string; value: unknown }[]): RawTable {
  const positions = new Map<string, number>();
  const rows = records.map(({ where, value }) => {
    if (!isRecord(value)) throw inputError(`${where}: a record must be an object, with a field for each column.`);
    const cells: unknown[] = [];
    for (const [name, cell] of Object.entries(value)) {
      if (!positions.has(name)) positions.set(name, positions.size);
      cells[positions.get(name) as number] = cell;
    }
    return { where, cells };
  });
  return { source, names: [...positions.keys()], mark: '.', rows };
}

const SAMPLE_LENGTH = 2 ** 14;
const SAMPLE_LINES = 30;

/** The first lines of a text file that are not blank. They show what a table holds, before it is parsed. */
export async function readFirstLines(file: DataFile): Promise<string[]> {
  const text = (await readTextHead(file, SAMPLE_LENGTH)).slice(0, SAMPLE_LENGTH);
  return text
    .split(/\s*[\r\n]\s*/)
    .filter(Boolean)
    .slice(0, SAMPLE_LINES);
}

/** A line's cells, or its JSON keys and values, split roughly and without regard to any dialect. */
export const splitRoughly = (line: string) => line.split(/[,;\t|"]/).flatMap((cell) => cell.trim() || []);

export const isJson = (lines: readonly string[]) => /^[[{]/.test(lines[0] ?? '');

/** Reads JSON records, or delimited text with a header. */
export const readRawText = async (file: DataFile, options = createReadOptions({ header: true })): Promise<RawTable> =>
  isJson(await readFirstLines(file))
    ? recordsToRawTable(file.name, await readJsonValues(file))
    : readRawCsv(file, options);
