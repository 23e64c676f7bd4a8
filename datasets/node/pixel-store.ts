import { randomUUID } from 'node:crypto';
import { closeSync, mkdirSync, openSync, readSync, unlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CoveyError } from '../../shared/errors.js';
import { cachePath } from '../../shared/node/asset-folder.js';
import { describeFileError, OWNER_ONLY } from '../../shared/node/files.js';
import { countElements } from '../../shared/tensor/tensor.js';
import type { PlanarImage } from '../images/resize.js';

/** Pixels stay in memory until they come to this much, so a small data set needs no disk. */
export const BUFFER_BYTES = 2 ** 22;

/** Rows have no `close`, since views of them are handed around freely. The file goes when the last view does. */
const openFiles = new FinalizationRegistry<number>((descriptor) => closeSync(descriptor));

/**
 * Opens a file that has no name, so that nobody else can open it, and the system removes it however this process ends.
 */
function openUnnamedFile(folder: string): { descriptor: number; folder: string } {
  mkdirSync(folder, { recursive: true });
  const path = join(folder, `covey-pixels-${randomUUID()}`);
  const descriptor = openSync(path, 'wx+', OWNER_ONLY);
  unlinkSync(path);
  return { descriptor, folder };
}

/** The cache folder comes first because the temporary folder is often in memory. A service may have only the second. */
function openScratchFile() {
  try {
    return openUnnamedFile(cachePath());
  } catch {
    return openUnnamedFile(tmpdir());
  }
}

interface ImageLayout {
  readonly shape: readonly number[];
  readonly isBytes: boolean;
}

/** A list of decoded images. Once they outgrow `BUFFER_BYTES` they lie on disk, and memory holds only where each is. */
export class PixelStore {
  /** Where each image starts. Its last entry is where the next one will. */
  readonly #offsets = [0];
  /** Consecutive images that are alike share one object. */
  readonly #layouts: ImageLayout[] = [];
  /** Every image's pixels until there is a file, and none after that. */
  #buffered: PlanarImage['pixels'][] = [];
  #file: { descriptor: number; folder: string } | undefined;

  /** `source` names the data in errors. */
  constructor(private readonly source: string) {}

  /** Takes over an image, and returns its index. */
  add({ shape, pixels }: PlanarImage): number {
    const index = this.#layouts.length;
    const isBytes = pixels instanceof Uint8Array;
    const last = this.#layouts.at(-1);
    const isLikeLast = last?.isBytes === isBytes && String(last.shape) === String(shape);
    this.#layouts.push(isLikeLast ? last : { shape, isBytes });
    this.#offsets.push(this.#offsets[index] + pixels.byteLength);
    this.#buffered.push(pixels);
    if (this.#offsets[index + 1] > BUFFER_BYTES) this.#flush();
    return index;
  }

  /** The caller must not change the pixels. */
  read(index: number): PlanarImage {
    const { shape, isBytes } = this.#layouts[index];
    if (!this.#file) return { shape, pixels: this.#buffered[index] };
    const pixels = new (isBytes ? Uint8Array : Float32Array)(countElements(shape));
    try {
      const bytesRead = readSync(this.#file.descriptor, pixels, 0, pixels.byteLength, this.#offsets[index]);
      if (bytesRead < pixels.byteLength) throw new RangeError('its file ends too soon');
    } catch (error) {
      throw new CoveyError(
        'failed',
        `Cannot read the decoded images of ${this.source} back from ${this.#file.folder}: ${describeFileError(error)}. Check that disk, and start again.`,
      );
    }
    return { shape, pixels };
  }

  #flush(): void {
    try {
      if (!this.#file) {
        this.#file = openScratchFile();
        openFiles.register(this, this.#file.descriptor);
      }
      for (const pixels of this.#buffered) writeFileSync(this.#file.descriptor, pixels);
    } catch (error) {
      throw new CoveyError(
        'failed',
        `Cannot keep the decoded images of ${this.source} in ${this.#file?.folder ?? cachePath()}: ${describeFileError(error)}. Set XDG_CACHE_HOME to a folder with room for them, or lower data.image.`,
      );
    }
    this.#buffered = [];
  }
}
