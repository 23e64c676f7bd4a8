import { CoveyError, inputError } from '../../shared/errors.js';
import { pluralize } from '../../shared/format.js';
import { countElements } from '../../shared/tensor/tensor.js';
import { checkSize, type NamedBytes } from '../data-file.js';
import type { ReadOptions } from '../read-options.js';
import type { DenseRows } from '../rows.js';

const DEFAULT_IMAGE_BITS = 16;

export class MixedImageSizesError extends CoveyError {}

/**
 * Decodes images one by one, and keeps them at the size that the model takes. Unless the job gives their shape, they
 * must be of one size, and have one channel if all are grey.
 */
export class ImageCollector {
  /** Each is `[channels, height, width]`. Floats are scaled already. */
  readonly #images: (Uint8Array | Float32Array)[] = [];
  readonly #names: string[] = [];
  readonly #multiFrameNames: string[] = [];
  #dimensions: readonly number[] | undefined;
  #keptBytes = 0;
  #largestSample: number | undefined;

  /** With the `count` of images to come, too many are refused at the first. */
  constructor(
    private readonly source: string,
    private readonly options: ReadOptions,
    private readonly count = 0,
  ) {
    this.#dimensions = options.image?.slice(1);
  }

  async add(file: NamedBytes): Promise<void> {
    const { isGrey, resizeImage } = await import('../formats/image.js');
    const decoded = await (await import('./decode-image.js')).decodeImage(file);
    const { image } = this.options;
    const ownDimensions = [decoded.height, decoded.width];
    this.#dimensions ??= ownDimensions;
    const size = this.#dimensions.join(' x ');
    if (!image && ownDimensions.join(' x ') !== size) {
      throw new MixedImageSizesError(
        'input',
        `${file.name} is ${ownDimensions.join(' x ')}, and ${this.#names[0]} is ${size}. To resize them all, set data.image to channels, height and width, such as [3, 64, 64].`,
      );
    }
    const shape = [image?.[0] ?? (isGrey(decoded) ? 1 : 3), ...this.#dimensions];
    const bytes = countElements(shape) * (decoded.samples === 'bytes' ? 1 : Float32Array.BYTES_PER_ELEMENT);
    this.#keptBytes += bytes;
    checkSize(Math.max(this.#keptBytes, this.count * bytes), `At ${size}, which data.image can lower, ${this.source}`);

    const pixels = resizeImage(decoded, shape);
    if (decoded.samples === 'integers') this.#scaleIntegers(file.name, pixels as Float32Array);
    if (decoded.samples === 'floats' && !pixels.every(Number.isFinite))
      throw inputError(`${file.name} holds NaN or infinity.`);
    if ((decoded.frames ?? 1) > 1) this.#multiFrameNames.push(file.name);
    this.#images.push(pixels);
    this.#names.push(file.name);
  }

  /** `labels` has one for each image that was added. */
  finish(labels: readonly string[]): DenseRows {
    const images = this.#images;
    const dimensions = this.#dimensions ?? [];
    const area = countElements(dimensions);
    const channels = images.some(({ length }) => length > area) ? 3 : 1;
    const multiFrame = this.#multiFrameNames;
    return {
      kind: 'image',
      source: this.source,
      shape: [channels, ...dimensions],
      labels,
      files: this.options.unlabelled ? this.#names : undefined,
      largestSample: this.#largestSample,
      warnings: multiFrame.length
        ? [
            `Only the first page or frame is read of ${pluralize(multiFrame.length, 'image')}, such as ${multiFrame[0]}.`,
          ]
        : [],
      write(row, target, offset) {
        const pixels = images[row];
        const divisor = pixels instanceof Uint8Array ? 255 : 1;
        // A grey image among coloured ones is repeated for each channel.
        for (let start = offset; start < offset + channels * area; start += pixels.length)
          for (let i = 0; i < pixels.length; i++) target[start + i] = pixels[i] / divisor;
      },
    };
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
