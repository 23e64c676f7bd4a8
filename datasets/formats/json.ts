import { JSONParser, type ParsedElementInfo } from '@streamparser/json';
import { CoveyError, inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import type { DataFile } from '../data-file.js';
import type { ReadOptions } from '../read-options.js';
import { RecordTableBuilder } from '../tables/record-table-builder.js';
import type { TableRows } from '../tables/table-types.js';
import { invalidJsonError, parseJson } from './parse-json.js';
import { decodeChunks } from './text-decoding.js';
import { forEachLine, MAX_RECORD_LENGTH, readTextHead } from './text-stream.js';

/** Visits the values at `path` as they are parsed, and keeps none of them. */
async function forEachJsonValue(
  file: DataFile,
  path: string,
  visit: (element: ParsedElementInfo) => void,
): Promise<void> {
  const parser = new JSONParser({ paths: [path], keepStack: false });
  let count = 0;
  parser.onValue = (element) => {
    visit(element);
    count++;
  };
  try {
    for await (const chunk of decodeChunks(file)) parser.write(chunk);
    if (!parser.isEnded) throw new SyntaxError('it is cut short');
  } catch (error) {
    // Errors from decoding the text or from a record already say where they are.
    if (error instanceof CoveyError) throw error;
    throw invalidJsonError(count ? `${file.name}, after record ${count}` : file.name, error);
  }
}

/** The first record of JSON Lines or of a JSON list, without reading the rest. Nothing, if the file starts otherwise. */
export async function readFirstJsonRecord(file: DataFile): Promise<Record<string, unknown> | undefined> {
  const start = /^\s*(\[\s*)?\{/.exec(await readTextHead(file, 1024));
  if (!start) return undefined;
  const parser = new JSONParser({ paths: [start[1] ? '$.*' : '$'], keepStack: false });
  let first: unknown;
  parser.onValue = ({ value }) => {
    first ??= value;
  };
  // A later record's errors are for the reader of the whole file to report.
  parser.onError = () => {};
  let length = 0;
  for await (const chunk of decodeChunks(file)) {
    parser.write(chunk);
    length += chunk.length;
    if (first || length > MAX_RECORD_LENGTH) break;
  }
  return isRecord(first) ? first : undefined;
}

/** Python writes a missing number as a bare NaN, which JSON does not have. */
const replaceNaNWithNull = (text: string) =>
  text.includes('NaN') ? text.replace(/"(?:\\.|[^"\\])*"|NaN/g, (match) => (match === 'NaN' ? 'null' : match)) : text;

export async function readJsonLines(file: DataFile, options: ReadOptions): Promise<TableRows> {
  const placeOf = (line: number) => `${file.name}, line ${line}`;
  const table = new RecordTableBuilder({ source: file.name, placeOf }, options);
  await forEachLine(file, (text, line) => table.add(parseJson(replaceNaNWithNull(text), placeOf(line)), line));
  return table.finish();
}

/** A list of records, which may be `wrapped` in an object as one of its fields. */
export async function readJsonList(file: DataFile, options: ReadOptions, wrapped: boolean): Promise<TableRows> {
  const table = new RecordTableBuilder({ source: file.name, placeOf: (i) => `${file.name}, record ${i}` }, options);
  const listKeys = new Set<unknown>();
  await forEachJsonValue(file, wrapped ? '$.*.*' : '$.*', ({ value, key, stack }) => {
    if (typeof key !== 'number' || (wrapped && !isRecord(value))) return;
    if (listKeys.add(stack[1]?.key).size > 1)
      throw inputError(`${file.name} has several lists of records: ${[...listKeys].join(', ')}. Save one on its own.`);
    table.add(value, key + 1);
  });
  if (wrapped && listKeys.size === 0)
    throw inputError(`${file.name} holds no list of records. From pandas, save it with orient="records".`);
  return table.finish();
}

/** The column that holds each LEAF example's user. */
export const LEAF_USER = 'user';

/** LEAF's layout (arXiv 1812.01097): under `user_data`, the lists `x` and `y` of each user. A split may be many files. */
export async function readLeaf(source: string, files: readonly DataFile[], options: ReadOptions): Promise<TableRows> {
  const users: { first: number; where: string }[] = [];
  const placeOf = (exampleIndex: number) => {
    const { first, where } = users.findLast((user) => user.first <= exampleIndex) as (typeof users)[number];
    return `${where}, example ${exampleIndex - first + 1}`;
  };
  const table = new RecordTableBuilder(
    { source, placeOf },
    { ...options, label: options.label ?? 'y', ignore: [...options.ignore, LEAF_USER] },
  );
  let count = 0;
  for (const file of files) {
    await forEachJsonValue(file, '$.user_data.*', ({ value, key: user }) => {
      const { x, y } = isRecord(value) ? value : ({} as Record<string, unknown>);
      const where = `${file.name}, user "${user}"`;
      if (!Array.isArray(x) || !(options.unlabelled || (Array.isArray(y) && y.length === x.length)))
        throw inputError(`${where}: "x" and "y" must be lists of the same length.`);
      users.push({ first: count, where });
      for (const [i, features] of x.entries()) {
        table.add({ x: features, y: (y as unknown[] | undefined)?.[i], [LEAF_USER]: user }, count++);
      }
    });
  }
  return { ...table.finish(), array: true };
}

export const toJsonLines = (records: readonly unknown[]) =>
  records.map((record) => `${JSON.stringify(record)}\n`).join('');
