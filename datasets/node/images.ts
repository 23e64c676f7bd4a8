import { join } from 'node:path';
import { inputError } from '../../shared/errors.js';
import { IMAGE_SUFFIX } from '../formats/image-signature.js';
import type { ReadOptions } from '../read-options.js';
import type { DenseRows } from '../rows.js';
import { findFiles, type HashingOpener } from './files.js';
import { createImageCollector } from './image-collector.js';

export { MixedImageSizesError } from '../images/image-collector.js';
export { IMAGE_SUFFIX };

export interface ImageFile {
  readonly path: string;
  readonly label: string;
}

/** The images under a folder. Each one's label is the name of the subfolder that it is in, however deep. */
export const findImages = async (folder: string): Promise<ImageFile[]> =>
  (await findFiles(folder, IMAGE_SUFFIX)).map((names) => ({
    path: join(folder, ...names),
    label: names.length > 1 ? names[0].normalize() : '',
  }));

export async function readImages(
  source: string,
  imageFiles: readonly ImageFile[],
  opener: HashingOpener,
  options: ReadOptions,
): Promise<DenseRows> {
  const { unlabelled } = options;
  const unlabelledFile = unlabelled ? undefined : imageFiles.find(({ label }) => !label);
  if (unlabelledFile) {
    throw inputError(
      `${unlabelledFile.path} has no class. Put each image in a folder that is named after its class, or list the images and their labels in a CSV file beside them.`,
    );
  }
  if (options.entity && !unlabelled)
    throw inputError(
      `data.entity is "${options.entity}", and ${source} has no labels file that could have that column.`,
    );
  const collector = createImageCollector(source, options);
  for (const { path, label } of imageFiles) {
    opener.addToDigest(label);
    await collector.add(await opener.read(path));
  }
  return collector.finish(imageFiles.map(({ label }) => (unlabelled ? '' : label)));
}
