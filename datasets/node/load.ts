import { join } from 'node:path';
import { packagePath, readRange, statInput } from '../../shared/node/files.js';
import { bytesIn } from '../file.js';
import { formatOf, readTextTable } from '../formats/detect.js';
import { readLeaf } from '../formats/json.js';
import { unpackMail } from '../mail.js';
import { type Reading, reading } from '../options.js';
import type { AnyRows, Dataset, Rows } from '../rows.js';
import { readArchive, readArrayFile } from './arrays.js';
import { type DiskFile, listFolder, Opener, wholeOf } from './files.js';
import { findPictures, readPictures } from './pictures.js';
import { chooseSplits, namesLabels, TEST_SPLIT, TRAIN_SPLIT } from './splits.js';

export interface LoadedDataset<R extends AnyRows = Rows> extends Dataset<R> {
  /** Of the content that was read, so that a run can tell when its data has changed, and not when it has only moved. */
  readonly digest: string;
}

export const MAIL_FILE = packagePath('dist', 'datasets', 'mail.bin.gz');

const ending = (choices: string) => new RegExp(`(${choices})(\\.gz)?$`, 'i');
export const JSON_FILE = ending('\\.(jsonl?|ndjson)');
const ARRAY_FILES = [ending('idx\\d[-._]ubyte|\\.idx'), ending('\\.npy')];
/** Of a folder, the files of the first kind that it has any of are read. */
const KINDS = [
  ...ARRAY_FILES,
  ...['\\.npz', '\\.(parquet|pq)', '\\.([ct]sv|data|test|tra|tes)'].map(ending),
  JSON_FILE,
  ending('\\.txt'),
];

async function readParquetFile(file: DiskFile, options: Reading): Promise<Rows> {
  const { readParquet } = await import('../formats/parquet.js');
  const whole = file.gzipped ? (await bytesIn(file)).bytes : undefined;
  const byteLength = whole?.length ?? file.size;
  const slice = async (start: number, end = byteLength) => {
    if (start < 0 || end > byteLength) throw new RangeError('its index points past its end');
    return (whole?.slice(start, end) ?? (await readRange(file.name, start, end))).buffer;
  };
  return readParquet(file.name, { byteLength, slice }, options);
}

async function readFile(path: string, opener: Opener, options: Reading): Promise<Dataset> {
  const file = await opener.open(path);
  const format = await formatOf(file);
  switch (format) {
    case 'zip':
      return readArchive(file, options);
    case 'npy':
    case 'idx':
      return { train: await readArrayFile(file, opener, options) };
    case 'parquet':
      return { train: await readParquetFile(file, options) };
    case 'png':
    case 'jpeg':
      return { train: await readPictures(path, [{ path, label: '' }], opener, options) };
    default:
      return { train: await readTextTable(file, format, options) };
  }
}

/** A test split is read as its training split turned out to be. It need not have the column that splits that. */
function likeTraining(train: Rows, options: Reading): Reading {
  if (options.only) return options;
  const common = { ...options, groupBy: undefined, ignore: [...options.ignore, options.groupBy ?? ''] };
  if (train.kind !== 'table') return { ...common, image: train.shape as Reading['image'] };
  const types = train.columns.map(({ name, numeric }) => [name, numeric ? 'number' : 'category']);
  return {
    ...common,
    label: train.label ?? false,
    columns: [...train.header],
    types: { ...Object.fromEntries(types), ...options.types },
  };
}

async function readFolder(folder: string, opener: Opener, options: Reading): Promise<Dataset> {
  const { files, folders } = await listFolder(folder);
  const both = async (train: string, test?: string): Promise<Dataset> => {
    const first = await readPath(join(folder, train), opener, options);
    const second = test && (await readPath(join(folder, test), opener, likeTraining(first.train, options)));
    return { train: first.train, test: second ? second.train : first.test };
  };
  const named = (pattern: RegExp) => folders.find((name) => pattern.exec(name)?.[0] === name);
  const training = named(TRAIN_SPLIT);
  if (training) return both(training, named(TEST_SPLIT) ?? named(/val|valid|validation/i));

  const isData = (name: string) => !(namesLabels(name) && ARRAY_FILES.some((kind) => kind.test(name)));
  const candidates =
    KINDS.map((kind) => files.filter((name) => kind.test(name) && isData(name))).find(({ length }) => length) ?? [];
  // A plot may lie beside a table, and a list of the files beside the folders of classes.
  const pictures = candidates.some((name) => TRAIN_SPLIT.test(name)) ? [] : await findPictures(folder);
  const classes = new Set(pictures.map(({ label }) => label).filter(Boolean));
  if (candidates.length === 0 ? pictures.length > 0 : classes.size > 1)
    return { train: await readPictures(folder, pictures, opener, options) };

  if (candidates.length > 1 && candidates.every((name) => JSON_FILE.test(name))) {
    const shards = [];
    for (const name of candidates) shards.push(await opener.open(join(folder, name)));
    const oneSplit = new Set(candidates.map((name) => TEST_SPLIT.test(name))).size === 1;
    if (oneSplit && (await formatOf(shards[0])) === 'leaf') return { train: await readLeaf(folder, shards, options) };
  }
  const { train, test } = chooseSplits(folder, candidates, 'train.csv and test.csv');
  return both(train, test);
}

const readPath = async (path: string, opener: Opener, options: Reading): Promise<Dataset> =>
  ((await statInput(path)).isDirectory() ? readFolder : readFile)(path, opener, options);

/** Reads a file of any format, or a folder with its test split. With no path, the embedded e-mails. */
export async function loadDataset(path: string | undefined, options: Reading = reading()): Promise<LoadedDataset> {
  const opener = new Opener();
  if (path !== undefined) return { ...(await readPath(path, opener, options)), digest: opener.digest };
  const { bytes } = await wholeOf(await opener.open(MAIL_FILE));
  return { train: unpackMail(new Uint16Array(bytes.buffer)), digest: opener.digest };
}
