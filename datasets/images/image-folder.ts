import { sha256 } from '../../shared/digest.js';
import { CoveyError, inputError } from '../../shared/errors.js';
import { formatNameList, pluralize } from '../../shared/format.js';
import { compareNames } from '../../shared/objects.js';
import type { NamedBytes } from '../data-file.js';
import { checkImageSize, createSampleReader, type DecodedImage, decodePng } from '../formats/image.js';
import { detectImageFormat, IMAGE_SUFFIX } from '../formats/image-signature.js';
import type { ReadOptions } from '../read-options.js';
import type { Dataset, DenseRows } from '../rows.js';
import { TEST_SPLIT, TRAIN_SPLIT } from '../split-names.js';
import { ImageCollector } from './image-collector.js';
import type { PlanarImage } from './resize.js';

// Reads a folder that a person has picked in a browser.

/** `path` leads from the folder to the file, with slashes. */
interface FolderFile {
  readonly path: string;
  readonly content: { arrayBuffer(): Promise<ArrayBuffer> };
}

/** As in Node, an embedded colour profile is ignored and the image is turned upright. */
async function decodeWithBrowser({ name, bytes }: NamedBytes): Promise<DecodedImage> {
  const blob = new Blob([bytes as Uint8Array<ArrayBuffer>]);
  const bitmap = await createImageBitmap(blob, { colorSpaceConversion: 'none', premultiplyAlpha: 'none' });
  try {
    const { width, height } = bitmap;
    checkImageSize(name, width, height);
    const context = new OffscreenCanvas(width, height).getContext('2d', { willReadFrequently: true });
    if (!context) throw new CoveyError('failed', 'This browser cannot decode images.');
    context.drawImage(bitmap, 0, 0);
    return {
      width,
      height,
      samples: 'bytes',
      at: createSampleReader(context.getImageData(0, 0, width, height).data, 4),
    };
  } finally {
    bitmap.close();
  }
}

/** A canvas would round a PNG's 16 bits to 8, and lose the colour of its transparent pixels. */
async function decodeImage(file: NamedBytes): Promise<DecodedImage> {
  const format = detectImageFormat(file.bytes);
  if (format === 'tiff') throw inputError(`${file.name} is a TIFF, which a browser cannot read. Save it as PNG.`);
  try {
    return format === 'png' ? decodePng(file) : await decodeWithBrowser(file);
  } catch (error) {
    if (error instanceof CoveyError) throw error;
    throw inputError(`${file.name} is not a whole PNG, JPEG or WebP image. Remove or replace it.`);
  }
}

const listFolders = ({ path }: FolderFile) => path.split('/').slice(0, -1);
const isHidden = ({ path }: FolderFile) => path.split('/').some((name) => name.startsWith('.') || name === '__MACOSX');

/** Each image's label is the name of its folder at `labelDepth`. Every image's digest is added to `digests`. */
async function readImages(
  source: string,
  images: readonly FolderFile[],
  options: ReadOptions,
  { labelDepth, digests }: { labelDepth: number; digests: string[] },
): Promise<DenseRows> {
  const labels = images.map((image) => (options.unlabelled ? '' : listFolders(image)[labelDepth]?.normalize()));
  const unlabelled = images.find((_, i) => labels[i] === undefined);
  if (unlabelled)
    throw inputError(`${unlabelled.path} has no class. Put each image in a folder that is named after its class.`);
  const pixels: PlanarImage[] = [];
  const store = { add: (image: PlanarImage) => pixels.push(image), read: (index: number) => pixels[index] };
  const collector = new ImageCollector(source, options, { decode: decodeImage, store });
  for (const { path, content } of images) {
    const bytes = new Uint8Array(await content.arrayBuffer());
    digests.push(path, await sha256(bytes));
    await collector.add({ name: path, bytes });
  }
  return collector.finish(labels);
}

/** Reads a folder for each class, or `train` and `test` folders of those. Other files are counted in a warning. */
export async function readImageFolder(
  { name, files }: { readonly name: string; readonly files: readonly FolderFile[] },
  options: ReadOptions,
): Promise<Dataset<DenseRows> & { digest: string }> {
  if (typeof createImageBitmap === 'undefined')
    throw inputError(`Only a browser reads a list of files such as ${name}. Give the folder's path.`);
  if (options.entity && !options.unlabelled)
    throw inputError(`The job needs the "${options.entity}" of each image, and a browser reads no file of labels.`);
  const visible = files.filter((file) => !isHidden(file)).sort((a, b) => compareNames(a.path, b.path));
  const images = visible.filter(({ path }) => IMAGE_SUFFIX.test(path));
  if (images.length === 0) throw inputError(`${name} holds no PNG, JPEG or WebP images.`);
  const listSplit = (split: RegExp) =>
    images.filter((image) => listFolders(image).length > 1 && split.test(listFolders(image)[0]));
  const hasSplits = !options.unlabelled && listSplit(TRAIN_SPLIT).length > 0;
  const trainImages = hasSplits ? listSplit(TRAIN_SPLIT) : images;
  const testImages = hasSplits ? listSplit(TEST_SPLIT) : [];

  const reading = { labelDepth: hasSplits ? 1 : 0, digests: [] };
  const train = await readImages(name, trainImages, options, reading);
  const test = testImages.length > 0 ? await readImages(name, testImages, options, reading) : undefined;
  if (test && String(test.shape) !== String(train.shape))
    throw inputError(`The test images of ${name} differ from the training images in size or in colour.`);
  const used = new Set([...trainImages, ...testImages]);
  const skipped = visible.filter((file) => !used.has(file)).map(({ path }) => path);
  const warnings = [...(train.warnings ?? [])];
  if (skipped.length > 0)
    warnings.push(`Skipped ${pluralize(skipped.length, 'file')} in ${name}: ${formatNameList(skipped)}.`);
  return { train: { ...train, warnings }, test, digest: await sha256(reading.digests.join('\n')) };
}
