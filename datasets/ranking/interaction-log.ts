import { inputError } from '../../shared/errors.js';
import { formatNameList, pluralize } from '../../shared/format.js';
import { compareNames } from '../../shared/objects.js';
import type { DataFile } from '../data-file.js';
import { isJson, type RawTable, readFirstLines, splitRoughly } from '../formats/raw-table.js';
import { groupIndicesByValue } from '../partition.js';
import { createDateParser } from '../tables/dates.js';
import type { Catalogue } from './catalogue.js';
import { clicksToImpressions } from './click-sequences.js';
import { createRankingDataset, type RankingDataset } from './dataset.js';
import { indexByUniqueId } from './file-reading.js';
import type { Item, Split } from './records.js';

// A log has a row for each click, with its user, its item and its time.

const withIdForms = (nouns: string) => nouns.split(' ').flatMap((noun) => [`${noun}id`, noun]);

/** The names that each column may have, in order of preference, without letter case or punctuation. */
const COLUMN_NAMES = {
  user: [...withIdForms('user customer visitor reviewer member session'), 'uid'],
  item: [...withIdForms('item product movie article book song track video news'), 'iid', 'asin', 'sku'],
  time: 'timestamp time datetime eventtime createdat unixreviewtime ts date'.split(' '),
  title: ['title', 'itemtitle', 'itemname', 'productname', 'movietitle'],
  category: ['category', 'genre', 'genres'],
  clicked: ['clicked', 'click', 'isclick', 'label'],
};

/** RecBole writes a type after the name, as in `user_id:token`. */
const simplifyName = (name: string) => name.toLowerCase().replace(/:.*|[^a-z0-9]/g, '');

function findColumn(names: readonly string[], candidates: readonly string[]): number | undefined {
  const simplified = names.map(simplifyName);
  return candidates.map((candidate) => simplified.indexOf(candidate)).find((position) => position >= 0);
}

export const isLogHeader = (names: readonly string[]) =>
  (['user', 'item', 'time'] as const).every((role) => findColumn(names, COLUMN_NAMES[role]) !== undefined);

/** A JSON record with one of these is of a kind that `parseRankingRecord` knows. */
const RECORD_FIELDS = ['history', 'relation', 'question', 'paper', 'post', 'views'];
/** A title may stand above the header. */
const MAX_HEADER_LINE = 10;

/** The names of a log's columns, if a CSV or JSON file is one. */
export async function findLogHeader(file: DataFile): Promise<string[] | undefined> {
  const lines = await readFirstLines(file);
  if (!isJson(lines)) return lines.slice(0, MAX_HEADER_LINE).map(splitRoughly).find(isLogHeader);
  const keys = [...lines.join('').matchAll(/"([^"]+)"\s*:/g)].map(([, key]) => key);
  return isLogHeader(keys) && !keys.some((key) => RECORD_FIELDS.includes(key)) ? keys : undefined;
}

const SECONDS_PER_DAY = 86_400;

/** A number in any unit, or a date in seconds. */
function parseTime(
  cell: unknown,
  where: string,
  parseDate: ReturnType<typeof createDateParser>,
): { time: number; isDate: boolean } {
  const text = cell instanceof Date ? cell.toJSON() : String(cell ?? '');
  if (text && Number.isFinite(Number(text))) return { time: Number(text), isDate: false };
  const date = parseDate(text ?? '');
  if (!('days' in date))
    throw inputError(
      `${where}: the time "${text}" ${date.problem}. A time is a number, or a date such as 2024-12-31 18:30:00.`,
    );
  // `parseDate` drops parts of a second, and those order quick clicks.
  const [, fraction = '0'] = /:\d\d:\d\d[.,](\d+)/.exec(text) ?? [];
  return { time: Math.round(date.days * SECONDS_PER_DAY) + Number(`0.${fraction}`), isDate: true };
}

const cellText = (cells: readonly unknown[], position: number | undefined) =>
  String(cells[position ?? -1] ?? '').trim();

function readId({ where, cells }: RawTable['rows'][number], position: number | undefined, role: string): string {
  const cell = cells[position ?? -1];
  if (typeof cell === 'object' && cell !== null) throw inputError(`${where}: the ${role} must be text or a number.`);
  const id = cellText(cells, position);
  if (id === '') throw inputError(`${where}: the ${role} is missing.`);
  return id;
}

/** Each row's item, with its title and category if the table has those. */
function readRowItems({ names, rows }: RawTable, idColumn: number | undefined, titleNames: readonly string[]) {
  const title = findColumn(names, titleNames);
  const category = findColumn(names, COLUMN_NAMES.category);
  return rows.map((row): Item => {
    const categoryName = cellText(row.cells, category);
    const item = { id: readId(row, idColumn, 'item'), title: cellText(row.cells, title) };
    return categoryName ? { ...item, category: categoryName } : item;
  });
}

/** Reads a table with a row for each item, such as MovieLens's `movies.csv`. */
export function readItemTable(table: RawTable): Item[] {
  const idColumn = findColumn(table.names, [...COLUMN_NAMES.item, 'id']);
  if (idColumn === undefined) throw inputError(`${table.source} lists items, and needs a column "item" or "id".`);
  const items = readRowItems(table, idColumn, [...COLUMN_NAMES.title, 'name']);
  indexByUniqueId(
    items.map(({ id }, i) => ({ id, where: table.rows[i].where })),
    ({ id }) => id,
  );
  return items;
}

function parseClicked(text: string, where: string): boolean {
  if (/^(0(\.0)?|false|no)$/i.test(text)) return false;
  if (/^(1(\.0)?|true|yes)$/i.test(text)) return true;
  throw inputError(`${where}: whether the item was clicked must be 1 or 0, and is "${text}".`);
}

export interface LogOptions {
  readonly groupBy?: string;
  readonly dayFirst?: boolean;
  /** What the log's folder has declared already. */
  readonly listed?: Partial<Catalogue>;
}

function readLogRows(table: RawTable & { split?: Split }, { groupBy, dayFirst }: LogOptions) {
  const parseDate = createDateParser(dayFirst);
  const { source, names, rows, split } = table;
  const [user, item, time, title, category, clicked] = Object.values(COLUMN_NAMES).map((each) =>
    findColumn(names, each),
  );
  const group = groupBy === undefined ? undefined : findColumn(names, [simplifyName(groupBy)]);
  const items = readRowItems(table, item, COLUMN_NAMES.title);
  const clicks = rows.flatMap((row, i) => {
    const { where, cells } = row;
    if (clicked !== undefined && !parseClicked(cellText(cells, clicked), where)) return [];
    const ids = { user: readId(row, user, 'user'), item: items[i].id };
    const groupName = group === undefined ? undefined : cellText(cells, group);
    return { where, split, group: groupName, ...ids, ...parseTime(cells[time as number], where, parseDate) };
  });
  const unused = names.filter((name, i) => name && ![user, item, time, title, category, clicked, group].includes(i));
  const warnings = [];
  if (unused.length > 0)
    warnings.push(`${source} is read as clicks, and these columns are not used: ${formatNameList(unused)}.`);
  if (clicks.length < rows.length)
    warnings.push(`Left out ${pluralize(rows.length - clicks.length, 'row')} of ${source} with no click.`);
  return { clicks, items, warnings };
}

/**
 * Makes an impression of each click in some logs. Clicks at the same time keep the order of their rows. Without a
 * `split` of its own, a click is held out as `clicksToImpressions` says.
 */
export function logsToDataset(
  source: string,
  tables: readonly (RawTable & { split?: Split })[],
  { listed = {}, ...options }: LogOptions,
): RankingDataset {
  const logs = tables.map((table) => readLogRows(table, options));
  const clicks = logs.flatMap((log) => log.clicks);
  if (clicks.length === 0) throw inputError(`${source} has no clicks.`);
  const unlike = clicks.find(({ isDate }) => isDate !== clicks[0].isDate);
  if (unlike) throw inputError(`${unlike.where}: the times must be all numbers or all dates.`);

  const records = [...groupIndicesByValue(clicks.map(({ user }) => user))].flatMap(([user, rows]) => {
    const ordered = rows.map((row) => clicks[row]).sort((a, b) => a.time - b.time);
    return clicksToImpressions(user, ordered).map((record, i) => ({
      ...record,
      split: ordered[i].split ?? record.split,
      group: ordered[i].group,
    }));
  });
  const itemsById = new Map<string, Item>();
  for (const item of logs.flatMap((log) => log.items)) if (!itemsById.get(item.id)?.title) itemsById.set(item.id, item);
  // Sorted, since the order of first appearance would show the order of the clicks.
  const items = listed.items ?? [...itemsById.values()].sort((a, b) => compareNames(a.id, b.id));
  const warnings = logs.flatMap((log) => log.warnings);
  return { ...createRankingDataset(source, records, { ...listed, items }), isLog: true, warnings };
}
