import { startsWith } from '../data-file.js';

// What a JPEG file's header says, and jpeg-js does not pass on.

const MARKERS = { jfif: 0xe0, exif: 0xe1, adobe: 0xee, scan: 0xda, padding: 0xff };
/** Baseline, extended and progressive. */
const FRAME_MARKERS = [0xc0, 0xc1, 0xc2];

/** The segments before the pixels. Each is 0xFF, a marker, a length that counts itself, and data. */
function listSegments(bytes: Uint8Array): { marker: number; data: Uint8Array }[] {
  const segments = [];
  let start = 2;
  while (bytes[start] === 0xff && bytes[start + 1] !== MARKERS.scan) {
    const marker = bytes[start + 1];
    const end = marker === MARKERS.padding ? start + 1 : start + 2 + 256 * bytes[start + 2] + bytes[start + 3];
    if (marker !== MARKERS.padding) segments.push({ marker, data: bytes.subarray(start + 4, end) });
    start = end;
  }
  return segments;
}

export function readJpegHeader(bytes: Uint8Array): { isRgb: boolean; exif?: Uint8Array } {
  const segments = listSegments(bytes);
  const findData = (marker: number, signature: string) =>
    segments.find((segment) => segment.marker === marker && startsWith(segment.data, signature))?.data;
  const frame = segments.find(({ marker }) => FRAME_MARKERS.includes(marker))?.data ?? [];
  const componentIds = String.fromCharCode(frame[6], frame[9], frame[12]);
  const adobe = findData(MARKERS.adobe, 'Adobe');
  // As libjpeg decides: JFIF means YCbCr, then Adobe's transform flag counts, and then the components' ids.
  const isRgb = frame[5] === 3 && !findData(MARKERS.jfif, 'JFIF') && (adobe ? adobe[11] === 0 : componentIds === 'RGB');
  return { isRgb, exif: findData(MARKERS.exif, 'Exif\0') };
}
