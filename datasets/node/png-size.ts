import { inflateSync } from 'node:zlib';
import { inputError } from '../../shared/errors.js';
import { getErrorCode } from '../../shared/node/files.js';
import { type NamedBytes, startsWith } from '../data-file.js';

/** A smaller file cannot unpack to enough to matter. */
const MIN_CHECKED_BYTES = 2 ** 15;
const MAX_PROFILE_BYTES = 2 ** 24;
const SIGNATURE_BYTES = 8;
/** Four channels of 16 bits. */
const MAX_PIXEL_BYTES = 8;

export function listPngChunks(bytes: Uint8Array, type: string): Buffer[] {
  const png = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const chunks: Buffer[] = [];
  // A chunk is its length, its type, its data and a checksum.
  for (let start = SIGNATURE_BYTES; start + 8 <= png.length; start += 12 + png.readUint32BE(start))
    if (png.toString('latin1', start + 4, start + 8) === type)
      chunks.push(png.subarray(start + 8, start + 8 + png.readUint32BE(start)));
  return chunks;
}

/** Other damage is left for the decoder to report. */
function inflatesPast(compressed: Buffer, maxOutputLength: number): boolean {
  try {
    inflateSync(compressed, { maxOutputLength });
    return false;
  } catch (error) {
    return getErrorCode(error) === 'ERR_BUFFER_TOO_LARGE';
  }
}

/** Throws if a PNG file unpacks to more than an image of its size needs. fast-png itself would unpack all of it. */
export function checkPngSize({ name, bytes }: NamedBytes, maxPixels: number): void {
  if (bytes.length < MIN_CHECKED_BYTES || !startsWith(bytes, '\x89PNG')) return;
  const png = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const width = png.readUint32BE(16);
  const height = png.readUint32BE(20);
  // The decoder refuses these by their header.
  if (width * height > maxPixels || width * height === 0) return;
  // The extra column covers the byte that starts each line, in every pass of an interlaced image.
  const maxImageBytes = MAX_PIXEL_BYTES * (width + 1) * height;
  // A colour profile comes after its name, a zero, and the byte that says how it is compressed.
  const profiles = listPngChunks(png, 'iCCP').map((chunk) => chunk.subarray(chunk.indexOf(0) + 2));
  if (
    inflatesPast(Buffer.concat(listPngChunks(png, 'IDAT')), maxImageBytes) ||
    profiles.some((profile) => inflatesPast(profile, Math.ceil(MAX_PROFILE_BYTES / profiles.length)))
  )
    throw inputError(`${name} is damaged: it unpacks to more than an image of ${width} x ${height} needs.`);
}
