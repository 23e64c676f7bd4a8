import { join } from 'node:path';
import { inputError } from '../../shared/errors.js';
import { packagePath, statInput } from '../../shared/node/files.js';
import { inMemoryFile, type NamedBytes, readDataBytes } from '../data-file.js';
import { detectFormat, readTextTable } from '../formats/detect.js';
import { detectImageFormat, SIGNATURE_BYTES } from '../formats/image-signature.js';
import { readLeaf } from '../formats/json.js';
import { findObjective } from '../objectives/index.js';
import { createReadOptions, type ReadOptions } from '../read-options.js';
import type { AnyRows, Dataset, Rows } from '../rows.js';
import { unpackMail } from '../spam-corpus.js';
import { chooseSplits, isLabelsName, TEST_SPLIT, TRAIN_SPLIT } from '../split-names.js';
import { readArrayFile, readNpzFile } from './arrays.js';
import { type DiskFile, HashingOpener, listFolder, readWholeFile } from './files.js';
import { readImageTableFile, readImageTableFolder } from './image-table-files.js';
import { findImages, readImages } from './images.js';
import { refuseMaskFolders } from './mask-pairs.js';
import { openRanges } from './raw-tables.js';
import { finishLoading } from './unread-files.js';

export interface LoadedDataset<R extends AnyRows = Rows> extends Dataset<R> {
  /**
   * A hash of the content that was read, so that a run can tell data that has changed from data that has only moved.
   */
  readonly digest: string;
}

export const MAIL_FILE = packagePath('dist', 'datasets', 'mail.bin.gz');

const suffixPattern = (choices: string) => new RegExp(`(${choices})(\\.gz)?$`, 'i');
export const JSON_FILE = suffixPattern('\\.(jsonl?|ndjson)');
const ARRAY_FILES = [suffixPattern('idx\\d[-._]ubyte|\\.idx'), suffixPattern('\\.npy')];
/** In order of preference. From a folder, only the files that match the first pattern with any match are read. */
const FILE_PATTERNS = [
  ...ARRAY_FILES,
  ...['\\.npz', '\\.(parquet|pq)', '\\.([ct]sv|data|test|tra|tes)'].map(suffixPattern),
  JSON_FILE,
  ...['\\.txt', '\\.arff', '\\.(libsvm|svm|svmlight)', '^(?!~\\$).*\\.xls[xm]', '\\.dat'].map(suffixPattern),
];

async function readParquetFile(file: DiskFile, options: ReadOptions): Promise<Rows> {
  const { readParquet } = await import('../formats/parquet.js');
  return readParquet(file.name, await openRanges(file), options);
}

async function readDataFile(path: string, opener: HashingOpener, options: ReadOptions): Promise<Dataset> {
  const file = await opener.open(path);
  if (detectImageFormat((await readDataBytes(file, SIGNATURE_BYTES)).bytes))
    return { train: await readImages(path, [{ path, label: '' }], opener, options) };
  const { folderFormat } = findObjective(options) ?? {};
  if (folderFormat)
    throw inputError(`${path} is one file, and ${options.task} needs a folder of ${folderFormat.files}.`);
  const images = await readImageTableFile(file, opener, options);
  if (images) return images;
  const format = await detectFormat(file);
  switch (format) {
    case 'zip':
      return readNpzFile(file, options);
    case 'npy':
    case 'idx':
      return { train: await readArrayFile(file, opener, options) };
    case 'parquet':
      return { train: await readParquetFile(file, options) };
    default:
      return { train: await readTextTable(file, format, options) };
  }
}

/** Options to read a test split with the training split's columns and types. It need not have the partition column. */
function testReadOptions(train: Rows, options: ReadOptions): ReadOptions {
  if (options.only) return options;
  const common = { ...options, groupBy: undefined, ignore: [...options.ignore, options.groupBy ?? ''] };
  if (train.kind !== 'table') return { ...common, image: train.shape as ReadOptions['image'] };
  const types = train.columns.map(({ name, numeric }) => [name, numeric ? 'number' : 'category']);
  return {
    ...common,
    label: train.label ?? false,
    columns: [...train.header],
    types: { ...Object.fromEntries(types), ...options.types },
  };
}

async function readFolder(folder: string, opener: HashingOpener, options: ReadOptions): Promise<Dataset> {
  const { folderFormat } = findObjective(options) ?? {};
  if (folderFormat) {
    const reader: { readFolder: typeof readFolder } = await import(/* @vite-ignore */ `./${folderFormat.reader}.js`);
    return reader.readFolder(folder, opener, options);
  }
  const listedImages = await readImageTableFolder(folder, opener, options);
  if (listedImages) return listedImages;
  const { files, folders } = await listFolder(folder);
  if (options.task === 'auto') refuseMaskFolders(folder, folders);
  const readSplits = async (train: string, test?: string): Promise<Dataset> => {
    const trainData = await readPath(join(folder, train), opener, options);
    const testData = test && (await readPath(join(folder, test), opener, testReadOptions(trainData.train, options)));
    return { train: trainData.train, test: testData ? testData.train : trainData.test };
  };
  const findSubfolder = (pattern: RegExp) => folders.find((name) => pattern.exec(name)?.[0] === name);
  const trainFolder = findSubfolder(TRAIN_SPLIT);
  if (trainFolder) return readSplits(trainFolder, findSubfolder(TEST_SPLIT) ?? findSubfolder(/val|valid|validation/i));

  const isData = (name: string) => !(isLabelsName(name) && ARRAY_FILES.some((pattern) => pattern.test(name)));
  const candidates =
    FILE_PATTERNS.map((pattern) => files.filter((name) => pattern.test(name) && isData(name))).find(
      ({ length }) => length,
    ) ?? [];
  // A plot may lie beside a table, and a list of the files beside the folders of classes.
  const images = candidates.some((name) => TRAIN_SPLIT.test(name)) ? [] : await findImages(folder);
  const classes = new Set(images.map(({ label }) => label).filter(Boolean));
  if (candidates.length === 0 ? images.length > 0 : classes.size > 1)
    return { train: await readImages(folder, images, opener, options) };

  if (candidates.length > 1 && candidates.every((name) => JSON_FILE.test(name))) {
    const shards = [];
    for (const name of candidates) shards.push(await opener.open(join(folder, name)));
    const oneSplit = new Set(candidates.map((name) => TEST_SPLIT.test(name))).size === 1;
    if (oneSplit && (await detectFormat(shards[0])) === 'leaf')
      return { train: await readLeaf(folder, shards, options) };
  }
  const { train, test } = chooseSplits(folder, candidates, 'train.csv and test.csv');
  return readSplits(train, test);
}

const readPath = async (path: string, opener: HashingOpener, options: ReadOptions): Promise<Dataset> =>
  ((await statInput(path)).isDirectory() ? readFolder : readDataFile)(path, opener, options);

/** Reads a file of any format, or a folder with its test split. With no path, the embedded e-mails. */
export async function loadDataset(
  path: string | undefined,
  options: ReadOptions = createReadOptions(),
): Promise<LoadedDataset> {
  const opener = new HashingOpener(options.encoding);
  if (path !== undefined) return finishLoading(path, opener, await readPath(path, opener, options));
  const { bytes } = await readWholeFile(await opener.open(MAIL_FILE));
  return { train: unpackMail(new Uint16Array(bytes.buffer)), digest: opener.digest };
}

/** Reads a path as `loadDataset` does, or the JSONL file of a data source's records. */
export async function loadPathOrRecords(source: string | NamedBytes, options: ReadOptions): Promise<Dataset> {
  if (typeof source === 'string') return loadDataset(source, options);
  const file = inMemoryFile(source);
  return { train: await readTextTable(file, await detectFormat(file), options) };
}
