import { createHash } from 'node:crypto';
import { readdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { inputError, messageOf } from '../../shared/errors.js';
import { packagePath, readInput, statInput } from '../../shared/node/files.js';
import { readCsv, type TableOptions } from '../csv.js';
import { type NamedBytes, readIdx } from '../idx.js';
import { unpackMail } from '../mail.js';
import type { AnyRows, Dataset, Rows } from '../rows.js';

export interface LoadedDataset<R extends AnyRows = Rows> extends Dataset<R> {
  /** Of the content that was read, so that a run can tell when its data has changed, and not when it has only moved. */
  readonly digest: string;
}

export const MAIL_FILE = packagePath('dist', 'datasets', 'mail.bin.gz');

const IDX_IMAGES = /images[-._]idx3[-._]ubyte(\.gz)?$/;
const TABLE = /\.[ct]sv(\.gz)?$/i;
export const JSON_FILE = /\.(jsonl?|ndjson)(\.gz)?$/i;
const TRAIN_SPLIT = /(^|[^a-z])train([^a-z]|$)/i;
const TEST_SPLIT = /(^|[^a-z])(test|t10k)([^a-z]|$)/i;

export async function readMaybeGzipped(name: string): Promise<NamedBytes> {
  const bytes = await readInput(name);
  try {
    return { name, bytes: bytes[0] === 0x1f && bytes[1] === 0x8b ? gunzipSync(bytes, { chunkSize: 2 ** 20 }) : bytes };
  } catch (error) {
    throw inputError(`${name} is a damaged gzip file: ${messageOf(error)}.`);
  }
}

/** Prefers `name` to `name.gz`, since unpacking often leaves both. */
async function listFolder(folder: string): Promise<string[]> {
  const names = await readdir(folder);
  return names
    .filter((name) => !name.startsWith('.') && !(name.endsWith('.gz') && names.includes(name.slice(0, -3))))
    .sort();
}

/** Of a folder, the files of the first of `kinds` that it has any of. */
export async function findSplits(
  path: string,
  kinds: readonly RegExp[],
  example: string,
): Promise<{ train: string; test?: string }> {
  if (!(await statInput(path)).isDirectory()) return { train: path };
  const names = await listFolder(path);
  const candidates = kinds.map((kind) => names.filter((name) => kind.test(name))).find(({ length }) => length) ?? [];
  const [tests, others] = [true, false].map((isTest) => candidates.filter((name) => TEST_SPLIT.test(name) === isTest));
  const trains = others.length > 1 ? others.filter((name) => TRAIN_SPLIT.test(name)) : others;
  if (trains.length !== 1 || tests.length > 1) {
    throw inputError(
      `${path} must hold one training file and at most one test file, such as ${example}. ` +
        `It holds ${candidates.join(', ') || 'no file of that kind'}.`,
    );
  }
  return { train: join(path, trains[0]), test: tests[0] && join(path, tests[0]) };
}

async function findLabels(images: string): Promise<string> {
  const wanted = basename(images)
    .replace(/images(.)idx3/, 'labels$1idx1')
    .replace(/\.gz$/, '');
  const found = (await listFolder(dirname(images))).find((name) => name === wanted || name === `${wanted}.gz`);
  if (!found) throw inputError(`${images} has no labels: ${wanted} must lie beside it.`);
  return join(dirname(images), found);
}

/** Reads a CSV file, an IDX image file, or a folder of either with its test split. With no path, the embedded e-mails. */
export async function loadDataset(path: string | undefined, options: TableOptions = {}): Promise<LoadedDataset> {
  const hash = createHash('sha256');
  const read = async (name: string) => {
    const file = await readMaybeGzipped(name);
    hash.update(file.bytes);
    return file;
  };
  const readRows = async (name: string, table: TableOptions): Promise<Rows> =>
    IDX_IMAGES.test(name)
      ? readIdx(await read(name), table.unlabelled ? undefined : await read(await findLabels(name)))
      : readCsv(await read(name), table);

  if (path === undefined) {
    const { bytes } = await read(MAIL_FILE);
    return { train: unpackMail(new Uint16Array(new Uint8Array(bytes).buffer)), digest: hash.digest('hex') };
  }
  if (JSON_FILE.test(path))
    throw inputError(
      `${path} holds JSON records, which are for language models. Set model to gpt, llama or pretrained.`,
    );
  const splits = await findSplits(path, [IDX_IMAGES, TABLE], 'train-images-idx3-ubyte.gz or train.csv');
  const train = await readRows(splits.train, options);
  const testOptions = { ...options, groupBy: undefined, ignore: [...(options.ignore ?? []), options.groupBy ?? ''] };
  const test = splits.test ? await readRows(splits.test, testOptions) : undefined;
  return { train, test, digest: hash.digest('hex') };
}
