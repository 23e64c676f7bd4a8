import { JSONParser, type ParsedElementInfo } from '@streamparser/json';
import { CoveyError, inputError, messageOf } from '../../shared/errors.js';
import { isRecord } from '../../shared/records.js';
import type { DataFile } from '../file.js';
import type { Reading } from '../options.js';
import type { Table } from '../rows.js';
import { RecordTable } from '../tables/records.js';
import { inWholeLines, NotUtf8, withText } from './text.js';

const invalid = (where: string, error: unknown) =>
  inputError(`${where}: this is not valid JSON (${messageOf(error).replace(/\s+/g, ' ').slice(0, 200)}).`);

export function parseJson(text: string, where: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalid(where, error);
  }
}

/** Visits the values at `path` as they are parsed, and keeps none of them. */
async function eachValue(
  name: string,
  pieces: AsyncIterable<string>,
  path: string,
  visit: (found: ParsedElementInfo) => void,
): Promise<void> {
  const parser = new JSONParser({ paths: [path], keepStack: false });
  let count = 0;
  parser.onValue = (found) => {
    visit(found);
    count++;
  };
  try {
    for await (const piece of pieces) parser.write(piece);
    if (!parser.isEnded) throw new SyntaxError('it is cut short');
  } catch (error) {
    // Errors of the text and of the records have their own places.
    if (error instanceof CoveyError || error instanceof NotUtf8) throw error;
    throw invalid(count ? `${name}, after record ${count}` : name, error);
  }
}

/** Python writes a missing number as a bare NaN, which JSON does not have. */
const withoutNaN = (text: string) =>
  text.includes('NaN') ? text.replace(/"(?:\\.|[^"\\])*"|NaN/g, (found) => (found === 'NaN' ? 'null' : found)) : text;

export const readJsonLines = (file: DataFile, options: Reading): Promise<Table> =>
  withText(file, async (pieces) => {
    const placeOf = (line: number) => `${file.name}, line ${line}`;
    const table = new RecordTable({ source: file.name, placeOf }, options);
    let line = 0;
    for await (const piece of inWholeLines(file.name, pieces)) {
      for (const text of piece.slice(0, -1).split('\n')) {
        line++;
        if (text.trim()) table.add(parseJson(withoutNaN(text), placeOf(line)), line);
      }
    }
    return table.finish();
  });

/** A list of records, which may be `wrapped` in an object as one of its fields. */
export const readJsonList = (file: DataFile, options: Reading, wrapped: boolean): Promise<Table> =>
  withText(file, async (pieces) => {
    const table = new RecordTable({ source: file.name, placeOf: (i) => `${file.name}, record ${i}` }, options);
    const lists = new Set<unknown>();
    await eachValue(file.name, pieces, wrapped ? '$.*.*' : '$.*', ({ value, key, stack }) => {
      if (typeof key !== 'number' || (wrapped && !isRecord(value))) return;
      if (lists.add(stack[1]?.key).size > 1)
        throw inputError(`${file.name} has several lists of records: ${[...lists].join(', ')}. Save one on its own.`);
      table.add(value, key + 1);
    });
    if (wrapped && lists.size === 0)
      throw inputError(`${file.name} holds no list of records. From pandas, save it with orient="records".`);
    return table.finish();
  });

/** The column that says whose each of LEAF's examples is. */
export const LEAF_USER = 'user';

/** LEAF's layout (arXiv 1812.01097): under `user_data`, the lists `x` and `y` of each user. A split may be many files. */
export async function readLeaf(source: string, files: readonly DataFile[], options: Reading): Promise<Table> {
  const users: { first: number; where: string }[] = [];
  const placeOf = (place: number) => {
    const { first, where } = users.findLast((user) => user.first <= place) as (typeof users)[number];
    return `${where}, example ${place - first + 1}`;
  };
  const table = new RecordTable(
    { source, placeOf },
    { ...options, label: options.label ?? 'y', ignore: [...options.ignore, LEAF_USER] },
  );
  let count = 0;
  for (const file of files) {
    // A second try, as Latin-1, must not add a user again.
    const done = new Set<unknown>();
    await withText(file, (pieces) =>
      eachValue(file.name, pieces, '$.user_data.*', ({ value, key: user }) => {
        if (done.has(user)) return;
        const { x, y } = isRecord(value) ? value : ({} as Record<string, unknown>);
        const where = `${file.name}, user "${user}"`;
        if (!Array.isArray(x) || !(options.unlabelled || (Array.isArray(y) && y.length === x.length)))
          throw inputError(`${where}: "x" and "y" must be lists of the same length.`);
        users.push({ first: count, where });
        for (const [i, each] of x.entries()) {
          table.add({ x: each, y: (y as unknown[] | undefined)?.[i], [LEAF_USER]: user }, count++);
        }
        done.add(user);
      }),
    );
  }
  return { ...table.finish(), array: true };
}

export const jsonLines = (records: readonly unknown[]) =>
  records.map((record) => `${JSON.stringify(record)}\n`).join('');
