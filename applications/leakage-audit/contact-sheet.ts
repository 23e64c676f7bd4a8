import { encode } from 'fast-png';
import type { HostTensor } from '../../shared/tensor/tensor.js';

const ZOOM = 2;
const GAP = 4;

/** Renders a greyscale PNG with one row of images for each tensor [images, pixels]. An image is `rows` by `columns`. */
export function renderContactSheet(imageRows: readonly HostTensor[], [rows, columns]: readonly number[]): Uint8Array {
  const cellHeight = rows * ZOOM + GAP;
  const cellWidth = columns * ZOOM + GAP;
  const height = imageRows.length * cellHeight - GAP;
  const width = imageRows[0].shape[0] * cellWidth - GAP;
  const data = new Uint8Array(height * width).map((_, pixel) => {
    const top = Math.floor(pixel / width);
    const left = pixel % width;
    const y = Math.floor((top % cellHeight) / ZOOM);
    const x = Math.floor((left % cellWidth) / ZOOM);
    if (y >= rows || x >= columns) return 255;
    const images = imageRows[Math.floor(top / cellHeight)];
    const image = Math.floor(left / cellWidth);
    return Math.round(255 * images.data[(image * rows + y) * columns + x]);
  });
  return encode({ width, height, data, channels: 1, depth: 8 });
}
