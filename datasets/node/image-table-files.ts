import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { inputError } from '../../shared/errors.js';
import { pluralize } from '../../shared/format.js';
import { detectFormat } from '../formats/detect.js';
import { readFirstLines, splitRoughly } from '../formats/raw-table.js';
import type { ReadOptions } from '../read-options.js';
import type { Dataset } from '../rows.js';
import { TEST_SPLIT, TRAIN_SPLIT } from '../split-names.js';
import { type DiskFile, type HashingOpener, listFolder } from './files.js';
import { ImageIndex } from './image-index.js';
import { findColumnName, findImageColumns, type ImageTable, readImageTables, unwrapImageCell } from './image-table.js';
import { IMAGE_SUFFIX } from './images.js';
import { readParquetLayout, readRawTable, TABLE_SUFFIX } from './raw-tables.js';

// Decides whether a file, or the files of a folder, are tables of images, and which split each is.

const VALIDATION_SPLIT = /(?<![a-z])(val|valid|validation)(?![a-z])/i;
const SHARD = /-\d+-of-\d+/;

/** A job or a model on a table names the columns that it reads. */
const isTableJob = ({ features, only }: ReadOptions) => Boolean(features || only?.length);
const isImageJob = ({ image, prefersImages }: ReadOptions) => Boolean(image || prefersImages);

/** Whether a line names an image in a folder, or in one of its subfolders. */
async function namesNearbyImage(folder: string, cells: readonly string[]): Promise<boolean> {
  const names = cells.filter((cell) => IMAGE_SUFFIX.test(cell)).flatMap((name) => [name, name.replace(/.*[\\/]/, '')]);
  if (names.length === 0) return false;
  const folders = ['', ...(await listFolder(folder)).folders];
  return names.some((name) => folders.some((each) => existsSync(join(folder, each, name.replaceAll('\\', '/')))));
}

/**
 * Reads a file as a table of images, if it is one. An ordinary table is ruled out by its first lines or its index.
 * Without `folderIndex`, the file's folder is searched only if there is a sign of images.
 */
async function readIfImageTable(file: DiskFile, options: ReadOptions, folderIndex?: ImageIndex) {
  const folder = dirname(file.name);
  const format = await detectFormat(file);
  let index = folderIndex;
  let { header } = options;
  if (format === 'parquet') {
    const { hasBinary } = await readParquetLayout(file);
    if (options.image) index ??= await ImageIndex.build(folder);
    if (!hasBinary && !(isImageJob(options) && index && !index.isEmpty)) return undefined;
  } else {
    if (!['csv', 'lines', 'list'].includes(format)) return undefined;
    const lines = (await readFirstLines(file)).map((line) => [...splitRoughly(line), ...line.split(/\s+/)]);
    if (options.image || (!index && (await namesNearbyImage(folder, lines.flat()))))
      index ??= await ImageIndex.build(folder);
    const namesImage = (cells: readonly string[]) => cells.some((cell) => index?.findAll(cell).length);
    if (!lines.slice(1).some(namesImage)) return undefined;
    if (format === 'csv') header ??= !namesImage(lines[0]);
  }
  const table = findImageColumns(await readRawTable(file, { ...options, header }), index, options);
  return table && { table, index };
}

/** A table that names image files may be about its other columns, unless the job is on images or it has none. */
const isMeantAsImages = ({ otherColumns, rows, names, imageColumn }: ImageTable, options: ReadOptions) =>
  isImageJob(options) ||
  otherColumns.length === 0 ||
  rows.some(({ cells }) => typeof unwrapImageCell(cells[names.indexOf(imageColumn)]) !== 'string');

/** Divides a table by its column `split`, if that has training and test rows. Validation rows stand in for test rows. */
function divideBySplitColumn(table: ImageTable): { train: ImageTable[]; test: ImageTable[] } {
  const position = table.names.indexOf(findColumnName(table.names, 'split') as string);
  const select = (split: RegExp) => table.rows.filter(({ cells }) => split.test(String(cells[position])));
  const train = select(TRAIN_SPLIT);
  const test = [select(TEST_SPLIT), select(VALIDATION_SPLIT)].find(({ length }) => length > 0);
  if (train.length === 0 || !test) return { train: [table], test: [] };
  return { train: [{ ...table, rows: train }], test: [{ ...table, rows: test }] };
}

async function readSplits(
  tables: { train: ImageTable[]; test: ImageTable[] },
  context: { index?: ImageIndex; opener: HashingOpener },
  options: ReadOptions,
): Promise<Dataset> {
  const [first] = tables.train;
  const splits = tables.train.length === 1 && tables.test.length === 0 ? divideBySplitColumn(first) : tables;
  const train = await readImageTables(splits.train, { ...context, isTest: false }, options);
  if (splits.test.length === 0) return { train };
  const testOptions = { ...options, groupBy: undefined, image: train.shape as ReadOptions['image'] };
  const test = await readImageTables(splits.test, { ...context, isTest: true }, testOptions);
  const leftOut = splits === tables ? 0 : first.rows.length - splits.train[0].rows.length - splits.test[0].rows.length;
  const warnings = leftOut ? [`Left out ${pluralize(leftOut, 'row')} of ${first.source} in other splits.`] : [];
  return { train: { ...train, warnings: [...(train.warnings ?? []), ...warnings] }, test };
}

/** Reads the images that a file holds or lists. Nothing if it is another kind of file. */
export async function readImageTableFile(file: DiskFile, opener: HashingOpener, options: ReadOptions) {
  if (isTableJob(options)) return undefined;
  const { table, index } = (await readIfImageTable(file, options)) ?? {};
  if (!table || !isMeantAsImages(table, options)) return undefined;
  return readSplits({ train: [table], test: [] }, { index, opener }, options);
}

/** Whether the images lie in folders of classes, and the table does not say otherwise. */
function defersToFolders(table: ImageTable, index: ImageIndex): boolean {
  const cellOf = (cells: readonly unknown[], column = '') => String(cells[table.names.indexOf(column)]);
  const rows = table.rows.flatMap(({ cells }) => {
    const [path] = index.findAll(cellOf(cells, table.imageColumn));
    const isClass = (name: string) => !/^(train(ing)?|test(ing)?|val|valid|validation)$/i.test(name);
    return path ? { folder: index.listFolders(path).find(isClass), label: cellOf(cells, table.labelColumn) } : [];
  });
  const classCount = new Set(rows.map(({ folder }) => folder)).size;
  if (classCount < 2 || rows.some(({ folder }) => folder === undefined)) return false;
  const pairCount = new Set(rows.map((row) => JSON.stringify(row))).size;
  const labelCount = new Set(rows.map(({ label }) => label)).size;
  return !table.isLabelStated || (pairCount === classCount && labelCount === classCount);
}

/** Reads the images that a folder's own tables hold or list. Nothing if it has no such table. */
export async function readImageTableFolder(folder: string, opener: HashingOpener, options: ReadOptions) {
  const { files, folders } = await listFolder(folder);
  // A competition's sample submission lists the test images with made-up labels.
  const names = files.filter((name) => TABLE_SUFFIX.test(name) && !/submission/i.test(name));
  if (names.length === 0 || isTableJob(options)) return undefined;
  // What cannot be read here may be no part of the data. If it is, the folder's reader reports it.
  const index = await ImageIndex.build(folder).catch(() => undefined);
  if (!index) return undefined;
  const tables = new Map<string, ImageTable>();
  for (const name of names) {
    if (index.isEmpty && !/\.(parquet|pq)(\.gz)?$/i.test(name)) continue;
    const file = await opener.peek(join(folder, name));
    if (!(await detectFormat(file).catch(() => undefined))) continue;
    const { table } = (await readIfImageTable(file, options, index)) ?? {};
    if (table && isMeantAsImages(table, options)) tables.set(name, table);
  }
  const named = (split: RegExp) => [...tables.keys()].filter((name) => split.test(name));
  const testNames = named(TEST_SPLIT).length > 0 ? named(TEST_SPLIT) : named(VALIDATION_SPLIT);
  const others = [...tables.keys()].filter((name) => !testNames.includes(name));
  const trainNames = [named(TRAIN_SPLIT), others, testNames].find(({ length }) => length > 0);
  if (!trainNames) return undefined;

  const select = (selected: readonly string[]) => selected.map((name) => tables.get(name) as ImageTable);
  const train = select(trainNames);
  const hasTrainFolder = folders.some((name) => TRAIN_SPLIT.test(name));
  // Only a table can say whose each image is.
  const mayUseFolders = !options.entity && (hasTrainFolder || !TRAIN_SPLIT.test(trainNames[0]));
  if (mayUseFolders && defersToFolders(train[0], index)) return undefined;
  const rivals = [trainNames, testNames].find((each) => each.length > 1 && !each.every((name) => SHARD.test(name)));
  if (rivals) throw inputError(`${folder} has several tables of images: ${rivals.join(', ')}. Name one as the data.`);
  // A competition's test images have no labels, and can only be predicted.
  const isUsable = ({ labelColumn }: ImageTable) => options.unlabelled || labelColumn !== undefined;
  const test = trainNames === testNames ? [] : select(testNames).filter(isUsable);
  for (const { source } of [...train, ...test]) await opener.open(source);
  return readSplits({ train, test }, { index, opener }, options);
}
