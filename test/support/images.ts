import { encode } from 'fast-png';

/** A PNG file of one shade. */
export const greyPng = (shade, width = 1, height = 1) =>
  encode({ width, height, channels: 1, data: new Uint8Array(width * height).fill(shade) });

/** One image of some rows, as the model gets it. */
export function pixelsOf(rows, row) {
  const pixels = new Float32Array(rows.shape.reduce((a, b) => a * b));
  rows.write(row, pixels, 0);
  return [...pixels];
}
