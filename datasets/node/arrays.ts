import { basename, dirname, join } from 'node:path';
import { inputError } from '../../shared/errors.js';
import type { DataFile } from '../data-file.js';
import { parseArray, readArrayStream } from '../formats/array-file.js';
import { arraysToRows } from '../formats/array-rows.js';
import type { NdArray } from '../formats/nd-array.js';
import type { ReadOptions } from '../read-options.js';
import type { Dataset, Rows } from '../rows.js';
import { chooseSplits, findLabelsName, isLabelsName, needsLabels } from '../split-names.js';
import { type DiskFile, type HashingOpener, listFolder, readWholeFile } from './files.js';

const readArray = async (file: DiskFile): Promise<NdArray> =>
  file.gzipped ? readArrayStream(file) : parseArray(await readWholeFile(file));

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
  const { openNpz } = await import('./npz.js');
  const arrays = await openNpz(await readWholeFile(file));
  const names = [...arrays.keys()];
  const featureNames = names.filter((name) => !isLabelsName(name));
  const paired = featureNames.filter((name) => findLabelsName(name, names));
  const splits = chooseSplits(file.name, paired.length ? paired : featureNames, 'x_train with y_train');
  const readSplit = async (name: string) => {
    const labels = findLabelsName(name, names) ?? (names.length === 2 ? names.find(isLabelsName) : undefined);
    if (!labels && !options.unlabelled && needsLabels(name)) throw missingLabelsError(`${file.name}, array "${name}"`);
    const labelsFile = options.unlabelled ? undefined : arrays.get(labels ?? '');
    const labelArray = labelsFile && (await readArrayStream(labelsFile, 'npy'));
    return arraysToRows(await readArrayStream(arrays.get(name) as DataFile, 'npy'), labelArray, options);
  };
  return { train: await readSplit(splits.train), test: splits.test ? await readSplit(splits.test) : undefined };
}
