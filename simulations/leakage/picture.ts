import { encode } from 'fast-png';
import type { HostTensor } from '../../shared/tensor.js';

const [ZOOM, GAP] = [2, 4];

/** A grey PNG with one line of images for each tensor of [images, pixels]. */
export function contactSheet(lines: readonly HostTensor[], [rows, columns]: readonly number[]): Uint8Array {
  const cellHeight = rows * ZOOM + GAP;
  const cellWidth = columns * ZOOM + GAP;
  const height = lines.length * cellHeight - GAP;
  const width = lines[0].shape[0] * cellWidth - GAP;
  const data = new Uint8Array(height * width).map((_, place) => {
    const top = Math.floor(place / width);
    const left = place % width;
    const y = Math.floor((top % cellHeight) / ZOOM);
    const x = Math.floor((left % cellWidth) / ZOOM);
    if (y >= rows || x >= columns) return 255;
    return Math.round(
      255 * lines[Math.floor(top / cellHeight)].data[(Math.floor(left / cellWidth) * rows + y) * columns + x],
    );
  });
  return encode({ width, height, data, channels: 1, depth: 8 });
}
