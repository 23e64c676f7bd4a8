import { join } from 'node:path';
import { CoveyError, inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { countElements } from '../../shared/tensor/tensor.js';
import { checkSize } from '../data-file.js';
import { createImageRows } from '../formats/array-rows.js';
import type { DecodedImage } from '../formats/image.js';
import type { ReadOptions } from '../read-options.js';
import type { DenseRows } from '../rows.js';
import { type HashingOpener, listFolder, readWholeFile } from './files.js';
import { checkPngSize } from './png-size.js';

const IMAGE_FILE = /\.(png|jpe?g)(\.gz)?$/i;

const MAX_FOLDER_DEPTH = 8;

export class MixedImageSizesError extends CoveyError {}

export interface ImageFile {
  readonly path: string;
  readonly label: string;
}

/** The images under a folder. Each one's label is the name of the subfolder that it is in, however deep. */
export async function findImages(folder: string, label = '', depth = 0): Promise<ImageFile[]> {
  const { files, folders } = await listFolder(folder);
  const imageFiles = [
    files.filter((name) => IMAGE_FILE.test(name)).map((name) => ({ path: join(folder, name), label })),
  ];
  // The depth is bounded because symbolic links may form a cycle.
  if (depth < MAX_FOLDER_DEPTH) {
    for (const name of folders)
      imageFiles.push(await findImages(join(folder, name), label || name.normalize(), depth + 1));
  }
  return imageFiles.flat();
}

const isGrey = ({ height, width, at }: DecodedImage) =>
  range(height * width).every((pixel) => at(pixel, 0) === at(pixel, 1) && at(pixel, 1) === at(pixel, 2));

/** Unless the job gives their shape, the images must be of one size, and have one channel if all are grey. */
export async function readImages(
  source: string,
  imageFiles: readonly ImageFile[],
  opener: HashingOpener,
  { image, unlabelled }: ReadOptions,
): Promise<DenseRows> {
  const { decodeImage, MAX_MEGAPIXELS, resizeImage } = await import('../formats/image.js');
  const unlabelledFile = unlabelled ? undefined : imageFiles.find(({ label }) => !label);
  if (unlabelledFile)
    throw inputError(`${unlabelledFile.path} has no class. Put each image in a folder that is named after its class.`);
  const images: Uint8Array[] = [];
  let dimensions = image?.slice(1);
  for (const { path, label } of imageFiles) {
    opener.addToDigest(label);
    const content = await readWholeFile(await opener.open(path));
    checkPngSize(content, MAX_MEGAPIXELS * 1e6);
    const decoded = decodeImage(content);
    const imageDimensions = [decoded.height, decoded.width];
    dimensions ??= imageDimensions;
    if (!image && String(imageDimensions) !== String(dimensions)) {
      throw new MixedImageSizesError(
        'input',
        `${path} is ${imageDimensions.join(' x ')}, and ${imageFiles[0].path} is ${dimensions.join(' x ')}. To resize them all, set data.image to channels, height and width, such as [3, 64, 64].`,
      );
    }
    const shape = [image?.[0] ?? (isGrey(decoded) ? 1 : 3), ...dimensions];
    checkSize(
      imageFiles.length * countElements(shape),
      `At ${dimensions.join(' x ')}, which data.image can lower, ${source}`,
    );
    images.push(resizeImage(decoded, shape));
  }
  const area = countElements(dimensions ?? []);
  const size = images.some(({ length }) => length > area) ? 3 * area : area;
  const pixels = new Uint8Array(images.length * size);
  for (const [i, imagePixels] of images.entries())
    for (let offset = 0; offset < size; offset += imagePixels.length) pixels.set(imagePixels, i * size + offset);
  const labels = imageFiles.map(({ label }) => (unlabelled ? '' : label));
  const files = unlabelled ? imageFiles.map(({ path }) => path) : undefined;
  return { ...createImageRows(source, [size / area, ...(dimensions ?? [])], pixels, labels), files };
}
