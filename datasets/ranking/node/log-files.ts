import { join } from 'node:path';
import { detectFormat } from '../../formats/detect.js';
import { type DiskFile, type HashingOpener, listFolder } from '../../node/files.js';
import { readParquetLayout, readRawTable, TABLE_SUFFIX } from '../../node/raw-tables.js';
import { TEST_SPLIT } from '../../split-names.js';
import type { RankingDataset } from '../dataset.js';
import { findLogHeader, isLogHeader, type LogOptions, logsToDataset, readItemTable } from '../interaction-log.js';

const ITEMS_FILE = /^(items|movies|products|articles)\.(csv|tsv|parquet)(\.gz)?$|\.item$/i;

/** The names of a file's columns, if it is an interaction log. */
export async function readLogHeader(file: DiskFile): Promise<readonly string[] | undefined> {
  const format = await detectFormat(file);
  if (['csv', 'lines', 'list'].includes(format)) return findLogHeader(file);
  const names = format === 'parquet' ? (await readParquetLayout(file)).names : [];
  return isLogHeader(names) ? names : undefined;
}

/** The interaction logs among a folder's own files. */
export async function findLogs(folder: string, opener: HashingOpener) {
  const logs = [];
  for (const name of (await listFolder(folder)).files) {
    if (!TABLE_SUFFIX.test(name) && !name.endsWith('.inter')) continue;
    const header = await readLogHeader(await opener.peek(join(folder, name)));
    if (header) logs.push({ name, header });
  }
  return logs;
}

/** Reads all the logs in a folder as one, with any table of items. */
export async function readLogFolder(
  folder: string,
  opener: HashingOpener,
  { listed = {}, ...options }: LogOptions,
): Promise<RankingDataset | undefined> {
  const read = async (name: string) => readRawTable(await opener.open(join(folder, name)));
  const names = (await findLogs(folder, opener)).map(({ name }) => name);
  if (names.length === 0) return undefined;
  const hasTestLog = new Set(names.map((name) => TEST_SPLIT.test(name))).size > 1;
  const tables = [];
  for (const name of names) {
    const split = TEST_SPLIT.test(name) ? ('test' as const) : ('train' as const);
    tables.push({ ...(await read(name)), split: hasTestLog ? split : undefined });
  }
  const itemsName = (await listFolder(folder)).files.find((name) => ITEMS_FILE.test(name) && !names.includes(name));
  const items = listed.items ?? (itemsName ? readItemTable(await read(itemsName)) : undefined);
  return logsToDataset(folder, tables, { ...options, listed: { ...listed, items } });
}
