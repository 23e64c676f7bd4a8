import { inputError } from '../../shared/errors.js';
import { formatNameList } from '../../shared/format.js';
import { resizeAndCrop } from '../images/resize.js';
import { compareClasses, formatLabelSet } from '../label-sets.js';
import { encodeRuns, MAX_MASK_CLASSES, type RunLengthMask } from '../masks.js';
import type { ReadOptions } from '../read-options.js';
import type { Dataset, DenseRows } from '../rows.js';
import { decodeImage } from './decode-image.js';
import type { HashingOpener } from './files.js';
import { createImageCollector } from './image-collector.js';
import { type DecodedMask, decodeMask } from './mask-files.js';
import { findMaskPairs, type MaskPair } from './mask-pairs.js';

/** More values than this in one mask are the shades of a photograph or of smoothed edges, unless the job lists them. */
const MAX_UNDECLARED_VALUES = 64;
/** The foreground of a black and white mask. In Pascal VOC's palette, it marks pixels that have no label. */
const WHITE = 255;

/** Reads the masks of one site, and checks that they mean the same by each value. */
class MaskReader {
  readonly warnings = new Set<string>();
  /** The first file that has each class. */
  readonly #files = new Map<string, string>();
  readonly #paletteColours = new Map<number, { colour: string; file: string }>();

  constructor(
    private readonly opener: HashingOpener,
    private readonly options: ReadOptions,
  ) {}

  /** The mask gets the size and the crop of its image, with no blending of classes. */
  async read(
    path: string,
    image: { name: string; height: number; width: number },
    { image: target }: ReadOptions,
  ): Promise<RunLengthMask> {
    const { masks: { threshold, ignore } = {}, labels, resize } = this.options;
    const mask = await decodeMask(await this.opener.read(path), threshold);
    const { height, width, values: pixels } = mask;
    if (height !== image.height || width !== image.width)
      throw inputError(
        `${path} is ${height} x ${width}, and its image ${image.name} is ${image.height} x ${image.width}.`,
      );
    const values = new Set(pixels);
    if (values.size > (labels ? MAX_MASK_CLASSES : MAX_UNDECLARED_VALUES))
      throw inputError(
        `${path} has ${values.size} different values. If it is black and white with smoothed edges, set data.masks.threshold to 128. If they are classes, list them in data.labels.`,
      );
    this.#checkPalette(path, mask, values);
    const hasVoid = mask.palette && values.has(WHITE) && ignore === undefined && !labels?.includes(String(WHITE));
    if (hasVoid)
      this.warnings.add(
        `In masks with a palette, the index ${WHITE} marks pixels that are neither trained on nor scored.`,
      );

    const shape = [1, ...(target?.slice(1) ?? [height, width])];
    const resized = resizeAndCrop({ shape: [1, height, width], pixels }, shape, {
      ...resize,
      interpolation: 'nearest',
    });
    const encoded = encodeRuns(resized.pixels, hasVoid ? WHITE : ignore);
    for (const name of encoded.classes) if (!this.#files.has(name)) this.#files.set(name, path);
    return encoded;
  }

  /** Once all masks are read: the class of each value. White is class 1 if the masks have nothing else but black. */
  createRenamer(): (name: string) => string {
    const { labels } = this.options;
    const white = String(WHITE);
    const names = [...this.#files.keys()].sort(compareClasses);
    const otherGrey = names.find((name) => Number(name) > 0 && name !== white);
    const isUndecided = names.includes(white) && !labels?.includes(white);
    if (isUndecided && otherGrey)
      throw inputError(
        `${this.#files.get(white)} has the value ${white}, and ${this.#files.get(otherGrey)} has ${otherGrey}. If ${white} marks pixels with no label, set data.masks.ignore to ${white}. If it is a class, list all the values in data.labels. If both are foreground, set data.masks.threshold.`,
      );
    const isBinary =
      isUndecided && names.every((name) => name === '0' || name === white) && (labels?.length ?? 2) === 2;
    const rename = (name: string) => (isBinary && name === white ? '1' : name);
    const undeclared = labels && names.find((name) => !labels.includes(rename(name)));
    if (undeclared !== undefined)
      throw inputError(
        `${this.#files.get(undeclared)} has the value ${undeclared}, and the classes are ${formatNameList(labels ?? [])}.`,
      );
    if (names.length > MAX_MASK_CLASSES)
      throw inputError(`The masks have ${names.length} different values, and the limit is ${MAX_MASK_CLASSES}.`);
    return rename;
  }

  /** Tools that shrink PNG files renumber each one's palette, after which an index is no class any more. */
  #checkPalette(file: string, { palette }: DecodedMask, indices: ReadonlySet<number>): void {
    for (const index of palette ? indices : []) {
      const colour = palette?.[index] ?? '';
      const first = this.#paletteColours.get(index) ?? { colour, file };
      this.#paletteColours.set(index, first);
      if (first.colour !== colour)
        throw inputError(
          `${first.file} and ${file} give the index ${index} different colours. Save the masks with one palette, or as RGB.`,
        );
    }
  }
}

async function readPairs(
  source: string,
  pairs: readonly MaskPair[],
  reader: MaskReader,
  opener: HashingOpener,
  options: ReadOptions,
) {
  const collector = createImageCollector(source, options);
  const masks: RunLengthMask[] = [];
  for (const { image, mask } of pairs) {
    const file = await opener.read(image);
    await collector.add(file);
    if (!mask) continue;
    const { height, width } = await decodeImage(file);
    masks.push(await reader.read(mask, { name: image, height, width }, options));
  }
  return { images: collector.finish(pairs.map(() => '')), masks };
}

/** Reads a folder of images and their masks, with its test split. */
export async function readFolder(folder: string, opener: HashingOpener, options: ReadOptions): Promise<Dataset> {
  const pairs = await findMaskPairs(folder, options);
  const reader = new MaskReader(opener, options);
  const train = await readPairs(folder, pairs.train, reader, opener, options);
  const testOptions = { ...options, image: train.images.shape as ReadOptions['image'] };
  const test = pairs.test.length > 0 ? await readPairs(folder, pairs.test, reader, opener, testOptions) : undefined;
  if (options.unlabelled)
    return {
      train: { ...train.images, warnings: [...(train.images.warnings ?? []), ...pairs.warnings] },
      test: test?.images,
    };

  const rename = reader.createRenamer();
  const toRows = ({ images, masks: unnamed }: typeof train): DenseRows => {
    const masks = unnamed.map(({ classes, runs }) => ({ classes: classes.map(rename), runs }));
    const warnings = [...(images.warnings ?? []), ...pairs.warnings, ...reader.warnings];
    return { ...images, masks, labels: masks.map(({ classes }) => formatLabelSet(classes)), warnings };
  };
  return { train: toRows(train), test: test && toRows(test) };
}
