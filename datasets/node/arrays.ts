import { basename, dirname, join } from 'node:path';
import { inputError } from '../../shared/errors.js';
import { startsWith } from '../data-file.js';
import { arraysToRows } from '../formats/array-rows.js';
import { parseIdx } from '../formats/idx.js';
import type { NdArray } from '../formats/nd-array.js';
import { openNpz, parseNpy } from '../formats/numpy.js';
import type { ReadOptions } from '../read-options.js';
import type { Dataset, Rows } from '../rows.js';
import { type DiskFile, type HashingOpener, listFolder, readWholeFile } from './files.js';
import { chooseSplits, findLabelsName, isLabelsName, needsLabels } from './split-names.js';

async function readArray(file: DiskFile): Promise<NdArray> {
  const content = await readWholeFile(file);
  return startsWith(content.bytes, '\x93') || /\.npy(\.gz)?$/i.test(file.name) ? parseNpy(content) : parseIdx(content);
}

const missingLabelsError = (features: string) =>
  inputError(`${features} has no labels. Their name must be like its own, with "y" or "labels" for "x" or "images".`);

/** An `.npy` or IDX file, with the labels that lie beside it. */
export async function readArrayFile(file: DiskFile, opener: HashingOpener, options: ReadOptions): Promise<Rows> {
  const folder = dirname(file.name);
  const name = basename(file.name);
  const features = await readArray(file);
  if (options.unlabelled) return arraysToRows(features, undefined, options);
  const labels = findLabelsName(name, (await listFolder(folder)).files);
  if (!labels && needsLabels(name)) throw missingLabelsError(file.name);
  return arraysToRows(features, labels ? await readArray(await opener.open(join(folder, labels))) : undefined, options);
}

/** An `.npz` file, which may hold a test split too. */
export async function readNpzFile(file: DiskFile, options: ReadOptions): Promise<Dataset> {
  const arrays = openNpz(await readWholeFile(file));
  const names = [...arrays.keys()];
  const featureNames = names.filter((name) => !isLabelsName(name));
  const paired = featureNames.filter((name) => findLabelsName(name, names));
  const splits = chooseSplits(file.name, paired.length ? paired : featureNames, 'x_train with y_train');
  const readSplit = (name: string) => {
    const labels = findLabelsName(name, names) ?? (names.length === 2 ? names.find(isLabelsName) : undefined);
    if (!labels && !options.unlabelled && needsLabels(name)) throw missingLabelsError(`${file.name}, array "${name}"`);
    const labelArray = options.unlabelled ? undefined : arrays.get(labels ?? '')?.();
    return arraysToRows(arrays.get(name)?.() as NdArray, labelArray, options);
  };
  return { train: readSplit(splits.train), test: splits.test ? readSplit(splits.test) : undefined };
}
