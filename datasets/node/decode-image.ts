import readExif from 'exif-reader';
import { CoveyError, getErrorMessage, inputError } from '../../shared/errors.js';
import { loadOptional } from '../../shared/node/optional-packages.js';
import type { NamedBytes } from '../data-file.js';
import { applyOrientation, type DecodedImage, decodeJpeg, decodePng, MAX_MEGAPIXELS } from '../formats/image.js';
import { detectImageFormat, IMAGE_FORMAT_NAMES } from '../formats/image-signature.js';
import { readJpegHeader } from '../formats/jpeg-header.js';
import { checkPngSize, listPngChunks } from './png-size.js';

/** Viewers show an image with damaged EXIF data as it is stored, and so does Pillow. */
function readOrientation(exif: Uint8Array | undefined): number | undefined {
  try {
    return exif && readExif(Buffer.from(exif)).Image?.Orientation;
  } catch {
    return undefined;
  }
}

/** Decodes an image of any format, and turns it upright. Of a file with several `frames`, this is the first. */
export async function decodeImage(file: NamedBytes): Promise<DecodedImage & { frames?: number }> {
  const { name, bytes } = file;
  const format = detectImageFormat(bytes);
  if (!format) throw inputError(`${name} is not a ${IMAGE_FORMAT_NAMES} image.`);
  const libvips =
    format === 'tiff' || format === 'webp'
      ? await loadOptional('tiffAndWebp', () => import('./tiff-and-webp.js'))
      : undefined;
  try {
    if (libvips) return await libvips.decodeTiffOrWebp(file);
    if (format === 'jpeg') return applyOrientation(decodeJpeg(file), readOrientation(readJpegHeader(bytes).exif));
    checkPngSize(file, MAX_MEGAPIXELS * 1e6);
    return applyOrientation(decodePng(file), readOrientation(listPngChunks(bytes, 'eXIf')[0]));
  } catch (error) {
    if (error instanceof CoveyError) throw error;
    const [reason] = getErrorMessage(error).split('\n');
    throw inputError(`${name} is not a whole ${IMAGE_FORMAT_NAMES} image (${reason}).`);
  }
}
