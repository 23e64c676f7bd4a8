import { basename, dirname, join } from 'node:path';
import { inputError } from '../../shared/errors.js';
import { startsWith } from '../file.js';
import type { NdArray } from '../formats/array.js';
import { rowsOfArrays } from '../formats/array-rows.js';
import { parseIdx } from '../formats/idx.js';
import { openNpz, parseNpy } from '../formats/numpy.js';
import type { Reading } from '../options.js';
import type { Dataset, Rows } from '../rows.js';
import { type DiskFile, listFolder, type Opener, wholeOf } from './files.js';
import { chooseSplits, labelsFor, namesLabels, needsLabels } from './splits.js';

async function arrayIn(file: DiskFile): Promise<NdArray> {
  const whole = await wholeOf(file);
  return startsWith(whole.bytes, '\x93') || /\.npy(\.gz)?$/i.test(file.name) ? parseNpy(whole) : parseIdx(whole);
}

const unlabelled = (features: string) =>
  inputError(`${features} has no labels. Their name must be like its own, with "y" or "labels" for "x" or "images".`);

/** An `.npy` or IDX file, with the labels that lie beside it. */
export async function readArrayFile(file: DiskFile, opener: Opener, options: Reading): Promise<Rows> {
  const folder = dirname(file.name);
  const name = basename(file.name);
  const features = await arrayIn(file);
  if (options.unlabelled) return rowsOfArrays(features, undefined, options);
  const labels = labelsFor(name, (await listFolder(folder)).files);
  if (!labels && needsLabels(name)) throw unlabelled(file.name);
  return rowsOfArrays(features, labels ? await arrayIn(await opener.open(join(folder, labels))) : undefined, options);
}

/** An `.npz` file, which may hold a test split too. */
export async function readArchive(file: DiskFile, options: Reading): Promise<Dataset> {
  const arrays = openNpz(await wholeOf(file));
  const names = [...arrays.keys()];
  const others = names.filter((name) => !namesLabels(name));
  const paired = others.filter((name) => labelsFor(name, names));
  const splits = chooseSplits(file.name, paired.length ? paired : others, 'x_train with y_train');
  const read = (name: string) => {
    const labels = labelsFor(name, names) ?? (names.length === 2 ? names.find(namesLabels) : undefined);
    if (!labels && !options.unlabelled && needsLabels(name)) throw unlabelled(`${file.name}, array "${name}"`);
    const given = options.unlabelled ? undefined : arrays.get(labels ?? '')?.();
    return rowsOfArrays(arrays.get(name)?.() as NdArray, given, options);
  };
  return { train: read(splits.train), test: splits.test ? read(splits.test) : undefined };
}
