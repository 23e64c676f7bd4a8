import { startsWith } from '../data-file.js';

export const IMAGE_FORMAT_NAMES = 'PNG, JPEG, TIFF or WebP';

export const IMAGE_SUFFIX = /\.(png|jpe?g|jpe|jfif|tiff?|webp)(\.gz)?$/i;

export const SIGNATURE_BYTES = 12;

/** Either byte order, of TIFF and of BigTIFF. */
const TIFF_SIGNATURES = ['II*\0', 'MM\0*', 'II+\0', 'MM\0+'];

/** An image's format, by its first bytes. Its name may say otherwise. */
export function detectImageFormat(head: Uint8Array): 'png' | 'jpeg' | 'tiff' | 'webp' | undefined {
  if (startsWith(head, '\x89PNG')) return 'png';
  if (startsWith(head, '\xff\xd8')) return 'jpeg';
  if (TIFF_SIGNATURES.some((signature) => startsWith(head, signature))) return 'tiff';
  return startsWith(head, 'RIFF') && startsWith(head.subarray(8), 'WEBP') ? 'webp' : undefined;
}
