import { CoveyError, inputError } from '../../shared/errors.js';
import { pluralize } from '../../shared/format.js';
import { countElements } from '../../shared/tensor/tensor.js';
import type { NamedBytes } from '../data-file.js';
import type { DecodedImage } from '../formats/image.js';
import type { ReadOptions } from '../read-options.js';
import type { DenseRows } from '../rows.js';
import { getResizedShape, type PlanarImage, resizeAndCrop, writeImage } from './resize.js';

const DEFAULT_IMAGE_BITS = 16;

export class MixedImageSizesError extends CoveyError {}

/** What differs between Node and a browser. */
interface ImagePlatform {
  /** Turns the image upright. Of a file with several `frames`, it gives the first. */
  decode(file: NamedBytes): Promise<DecodedImage & { frames?: number }>;
  readonly store: { add(image: PlanarImage): unknown; read(index: number): PlanarImage };
}

/**
 * Decodes images one by one, and keeps their pixels. Unless the job gives their shape, they must be of one size,
 * and have one channel if all are grey.
 */
export class ImageCollector {
  /** Of every image that is to be predicted, and otherwise of the first alone. */
  readonly #names: string[] = [];
  readonly #multiFrameNames: string[] = [];
  /** The shape that the model takes, as far as the images so far show it. */
  #shape: readonly number[] | undefined;
  #largestSample: number | undefined;

  constructor(
    private readonly source: string,
    private readonly options: ReadOptions,
    private readonly platform: ImagePlatform,
  ) {
    this.#shape = options.resize ? getResizedShape(options) : options.image;
  }

  async add(file: NamedBytes): Promise<void> {
    const { isGrey, resizeImage, toPlanarPixels } = await import('../formats/image.js');
    const decoded = await this.platform.decode(file);
    const { image, resize, unlabelled } = this.options;
    const shape = image && !resize ? image : [isGrey(decoded) ? 1 : 3, decoded.height, decoded.width];
    if (!image) this.#adoptShape(file.name, shape);

    const pixels = shape === image ? resizeImage(decoded, shape) : toPlanarPixels(decoded, shape[0]);
    if (decoded.samples === 'integers') this.#scaleIntegers(file.name, pixels as Float32Array);
    if (decoded.samples === 'floats' && !pixels.every(Number.isFinite))
      throw inputError(`${file.name} holds NaN or infinity.`);
    if ((decoded.frames ?? 1) > 1) this.#multiFrameNames.push(file.name);
    if (unlabelled || this.#names.length === 0) this.#names.push(file.name);
    this.platform.store.add(this.#isSmall(shape) ? { shape, pixels } : this.#resize({ shape, pixels }));
  }

  /** `labels` has one for each image that was added. */
  finish(labels: readonly string[]): DenseRows {
    const shape = this.#shape ?? [1];
    const multiFrame = this.#multiFrameNames;
    return {
      kind: 'image',
      source: this.source,
      shape,
      labels,
      files: this.options.unlabelled ? this.#names : undefined,
      largestSample: this.#largestSample,
      warnings: multiFrame.length
        ? [
            `Only the first page or frame is read of ${pluralize(multiFrame.length, 'image')}, such as ${multiFrame[0]}.`,
          ]
        : [],
      write: (row, target, offset) => {
        const stored = this.platform.store.read(row);
        writeImage(this.#isSmall(stored.shape) ? this.#resize(stored) : stored, shape, target, offset);
      },
    };
  }

  /** An image with fewer pixels than the model takes is stored as it is, and enlarged for each batch. */
  #isSmall(shape: readonly number[]): boolean {
    return countElements(shape.slice(1)) < countElements(this.#shape?.slice(1) ?? []);
  }

  #resize(planar: PlanarImage): PlanarImage {
    const { image, resize } = this.options;
    return image && resize ? resizeAndCrop(planar, image, resize) : planar;
  }

  /** Without `data.image`, the first image sets the size, and any coloured one the channels. */
  #adoptShape(name: string, [channels, ...sides]: readonly number[]): void {
    const [knownChannels, ...knownSides] = this.#shape ?? [channels, ...sides];
    if (String(sides) !== String(knownSides)) {
      throw new MixedImageSizesError(
        'input',
        `${name} is ${sides.join(' x ')}, and ${this.#names[0]} is ${knownSides.join(' x ')}. To resize them all, set data.image to channels, height and width, such as [3, 64, 64].`,
      );
    }
    this.#shape = [Math.max(channels, knownChannels), ...sides];
  }

  /** The job sets the scale. A scale that followed each site's brightest pixel would differ from site to site. */
  #scaleIntegers(name: string, pixels: Float32Array): void {
    const { imageBits = DEFAULT_IMAGE_BITS } = this.options;
    const white = 2 ** imageBits - 1;
    let largest = 0;
    for (let i = 0; i < pixels.length; i++) {
      largest = Math.max(largest, Math.round(Math.abs(pixels[i])));
      pixels[i] /= white;
    }
    if (largest > Math.fround(white))
      throw inputError(`${name} has a pixel of ${largest}, which takes over ${imageBits} bits. Raise data.imageBits.`);
    this.#largestSample = Math.max(largest, this.#largestSample ?? 0);
  }
}
