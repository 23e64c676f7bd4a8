import { range } from '../../shared/math.js';
import { computeTaps, type Interpolation, resampleAxis } from './resample.js';

// torchvision's functional transforms. Each gives new pixels of the same shape.

/** An image or a mask, as `[channels, height, width]`. */
export interface ImagePlanes {
  readonly height: number;
  readonly width: number;
  readonly pixels: Float32Array;
  /** The value of a pixel that comes from outside the image. */
  readonly fill: number;
  readonly interpolation: Interpolation;
}

export interface CropBox {
  readonly top: number;
  readonly left: number;
  readonly height: number;
  readonly width: number;
}

/** `[a, b, c]` stands for `a * x + b * y + c`, with x to the right of the image's centre and y below it. */
type AffineRow = readonly [number, number, number];

/** Gives each pixel the value of the one that is nearest to the point that it comes from. */
function remap({ height, width, pixels, fill }: ImagePlanes, [xx, xy, x0]: AffineRow, [yx, yy, y0]: AffineRow) {
  const area = height * width;
  const centreRow = (height - 1) / 2;
  const centreColumn = (width - 1) / 2;
  const result = new Float32Array(pixels.length).fill(fill);
  for (let row = 0; row < height; row++) {
    for (let column = 0; column < width; column++) {
      const x = column - centreColumn;
      const y = row - centreRow;
      const fromColumn = Math.round(xx * x + xy * y + x0 + centreColumn);
      const fromRow = Math.round(yx * x + yy * y + y0 + centreRow);
      if (fromColumn < 0 || fromColumn >= width || fromRow < 0 || fromRow >= height) continue;
      for (let plane = 0; plane < pixels.length; plane += area)
        result[plane + row * width + column] = pixels[plane + fromRow * width + fromColumn];
    }
  }
  return result;
}

export const flipHorizontally = (planes: ImagePlanes) => remap(planes, [-1, 0, 0], [0, 1, 0]);

export const flipVertically = (planes: ImagePlanes) => remap(planes, [1, 0, 0], [0, -1, 0]);

/** A crop of the image's own size, which starts at this row and column. They may be negative. */
export const cropPadded = (planes: ImagePlanes, top: number, left: number) => remap(planes, [1, 0, left], [0, 1, top]);

/** Turns an image anticlockwise about its centre. */
export function rotate(planes: ImagePlanes, degrees: number): Float32Array {
  const cos = Math.cos((degrees * Math.PI) / 180);
  const sin = Math.sin((degrees * Math.PI) / 180);
  return remap(planes, [cos, -sin, 0], [sin, cos, 0]);
}

/** Stretches a box to the image's own size. */
export function cropResized({ height, width, pixels, interpolation }: ImagePlanes, box: CropBox): Float32Array {
  const listTaps = (start: number, from: number, to: number) =>
    range(to).map((index) => {
      const { first, weights } = computeTaps(index, from, to, interpolation);
      return { first: start + first, weights };
    });
  const rows = resampleAxis(pixels, width, 1, listTaps(box.left, box.width, width));
  return resampleAxis(rows, height, width, listTaps(box.top, box.height, height)) as Float32Array;
}

/**
 * Scales each pixel's distance from `centre`. torchvision clips the result to 0..1. Arrays and TIFF files may hold
 * floats of any range, so here the limits widen to the image's own.
 */
function scaleAbout(pixels: Float32Array, centre: number, factor: number): Float32Array {
  let lowest = 0;
  let highest = 1;
  for (let i = 0; i < pixels.length; i++) {
    if (pixels[i] < lowest) lowest = pixels[i];
    if (pixels[i] > highest) highest = pixels[i];
  }
  const result = new Float32Array(pixels.length);
  for (let i = 0; i < pixels.length; i++)
    result[i] = Math.min(highest, Math.max(lowest, centre + factor * (pixels[i] - centre)));
  return result;
}

export const adjustBrightness = ({ pixels }: ImagePlanes, factor: number) => scaleAbout(pixels, 0, factor);

const GREY_WEIGHTS = [0.2989, 0.587, 0.114];

/** Blends an image with its mean grey. Unless it has three channels, they all count alike. */
export function adjustContrast({ height, width, pixels }: ImagePlanes, factor: number): Float32Array {
  const area = height * width;
  const channels = pixels.length / area;
  let sum = 0;
  for (let channel = 0; channel < channels; channel++) {
    const weight = channels === 3 ? GREY_WEIGHTS[channel] : 1 / channels;
    for (let i = channel * area; i < (channel + 1) * area; i++) sum += weight * pixels[i];
  }
  return scaleAbout(pixels, sum / area, factor);
}
