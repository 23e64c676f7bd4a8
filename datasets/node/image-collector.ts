import { ImageCollector } from '../images/image-collector.js';
import type { ReadOptions } from '../read-options.js';
import { PixelStore } from './pixel-store.js';

/** Collects images of every format that Node can decode, and keeps their pixels on disk. */
export const createImageCollector = (source: string, options: ReadOptions) =>
  new ImageCollector(source, options, {
    decode: async (file) => (await import('./decode-image.js')).decodeImage(file),
    store: new PixelStore(source),
  });
