import { join } from 'node:path';
import { inputError } from '../../shared/errors.js';
import { formatNameList, pluralize } from '../../shared/format.js';
import type { ReadOptions } from '../read-options.js';
import { TEST_SPLIT, TRAIN_SPLIT } from '../split-names.js';
import { findFiles } from './files.js';
import { IMAGE_SUFFIX } from './images.js';

// Tells masks from images, and pairs them, by the names of their files and folders.

const IMAGE_FOLDER = /(?<![a-z])(images?|imgs?|jpegimages)(?![a-z])/i;
const MASK_FOLDER =
  /(?<![a-z])(masks?|labels?|annotations?|segmentations?|segmentationclass|gt|ground.?truth)(?![a-z])/i;
const MASK_ENDING = /[-_. ](mask|label|seg|segmentation|gt)$/i;
const VALIDATION_SPLIT = /(?<![a-z])(val|valid|validation)(?![a-z])/i;

export interface MaskPair {
  readonly image: string;
  /** Images to predict have none. */
  readonly mask?: string;
}

/** Whether a folder's subfolders are one of images and one of masks, which would otherwise pass for two classes. */
const areImageAndMaskFolders = (names: readonly string[]) =>
  names.length === 2 && /^images,masks$/i.test(String(names.toSorted()));

/** An image and its mask have the same `key`: their path without the words that say which is which. */
function classifyFile(names: readonly string[]) {
  const folders = names.slice(0, -1);
  const stem = names[names.length - 1].replace(IMAGE_SUFFIX, '');
  const otherWords = folders.map((name) => name.replace(MASK_FOLDER, '').replace(IMAGE_FOLDER, ''));
  const parts = [...otherWords.map((name) => name.replace(/^[-_. ]+|[-_. ]+$/g, '')), stem.replace(MASK_ENDING, '')];
  return {
    isMask: MASK_ENDING.test(stem) || folders.some((name) => MASK_FOLDER.test(name)),
    key: parts.filter(Boolean).join('/').normalize(),
    folders: folders.join('/'),
  };
}

function describeUnpaired(paths: readonly string[], noun: string, partner: string): string[] {
  return paths.length > 0 ? [`${pluralize(paths.length, noun)} with no ${partner} (${formatNameList(paths)})`] : [];
}

/** Validation images stand in for test images. With no training folder, the images that are in no other split train. */
function splitPairs<Pair extends { folders: string }>(pairs: readonly Pair[]) {
  const findSplit = ({ folders }: Pair) =>
    [TRAIN_SPLIT, TEST_SPLIT, VALIDATION_SPLIT].find((split) => split.test(folders));
  const selectFirst = (...splits: (RegExp | undefined)[]) =>
    splits.map((split) => pairs.filter((pair) => findSplit(pair) === split)).find(({ length }) => length > 0) ?? [];
  const train = selectFirst(TRAIN_SPLIT, undefined);
  if (train.length === 0) return { train: pairs, test: [], unused: [] };
  const test = selectFirst(TEST_SPLIT, VALIDATION_SPLIT);
  const used = new Set([...train, ...test]);
  return { train, test, unused: pairs.filter((pair) => !used.has(pair)) };
}

/** The pairs under a folder, in its splits. */
export async function findMaskPairs(folder: string, { unlabelled, missing }: ReadOptions) {
  const images = new Map<string, { path: string; folders: string }>();
  const masks: typeof images = new Map();
  for (const names of await findFiles(folder, IMAGE_SUFFIX)) {
    const { isMask, key, folders } = classifyFile(names);
    const files = isMask ? masks : images;
    const path = join(folder, ...names);
    if (files.has(key))
      throw inputError(
        `${files.get(key)?.path} and ${path} are ${isMask ? 'masks of one image' : 'images of one name'}. Keep one of them.`,
      );
    files.set(key, { path, folders });
  }
  if (!unlabelled && masks.size === 0)
    throw inputError(
      `${folder} has no masks. Put the images in a subfolder "images" and their masks, under the same names, in "masks".`,
    );

  const listLacking = (files: typeof images, others: typeof images) =>
    [...files].filter(([key]) => !others.has(key)).map(([, { path }]) => path);
  const unpaired = [
    ...describeUnpaired(listLacking(images, masks), 'image', 'mask'),
    ...describeUnpaired(listLacking(masks, images), 'mask', 'image'),
  ].join(' and ');
  if (unpaired && !unlabelled && missing !== 'drop')
    throw inputError(`${folder} has ${unpaired}. Give each pair one name, or set data.missing to drop.`);

  const pairs = [...images]
    .filter(([key]) => unlabelled || masks.has(key))
    .map(([key, { path, folders }]) => ({ image: path, mask: unlabelled ? undefined : masks.get(key)?.path, folders }));
  if (pairs.length === 0) throw inputError(`${folder} has no image${unlabelled ? '' : ' with a mask'}.`);
  const { train, test, unused } = splitPairs(pairs);
  const warnings = unpaired && !unlabelled ? [`Left out ${unpaired}.`] : [];
  if (unused.length > 0)
    warnings.push(
      `Left out ${pluralize(unused.length, 'image')} in neither the training nor the test split, such as ${unused[0].image}.`,
    );
  if (!unlabelled && test.length === 0 && new Set(train.map(({ folders }) => folders)).size > 1)
    warnings.push(
      `The test images are drawn at random from the subfolders of ${folder}. If each is one patient or scene, sort them into train and test folders, or the metrics may be too good.`,
    );
  return { train, test, warnings };
}

/** For a job that names no task, which would take `images` and `masks` for two classes. */
export function refuseMaskFolders(folder: string, subfolders: readonly string[]): void {
  if (areImageAndMaskFolders(subfolders))
    throw inputError(`${folder} holds images and masks. To train on those, set data.task to segmentation.`);
}
