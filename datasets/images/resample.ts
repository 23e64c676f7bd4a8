import { range, total } from '../../shared/math.js';
import type { ResizeOptions } from './resize-options.js';

export type Interpolation = ResizeOptions['interpolation'];
export type Pixels = Uint8Array | Float32Array;

/** One output pixel is the sum of the input pixels from `first` on, each times its weight. */
export interface FilterTaps {
  readonly first: number;
  readonly weights: readonly number[];
}

/** Keys' cubic convolution with a = -0.5, which is Pillow's bicubic filter. */
function cubic(distance: number): number {
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return distance < 2 ? -0.5 * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

const FILTERS = {
  bilinear: { support: 1, weigh: (distance: number) => Math.max(0, 1 - distance) },
  bicubic: { support: 2, weigh: cubic },
};

/** The taps of output pixel `index`, when `from` pixels become `to`. A filter widens when it shrinks, which antialiases. */
export function computeTaps(index: number, from: number, to: number, interpolation: Interpolation): FilterTaps {
  const centre = ((index + 0.5) * from) / to;
  if (from === to || interpolation === 'nearest') return { first: Math.floor(centre), weights: [1] };
  const { support, weigh } = FILTERS[interpolation];
  const scale = Math.max(1, from / to);
  const first = Math.max(0, Math.round(centre - support * scale));
  const end = Math.min(from, Math.round(centre + support * scale));
  const weights = range(end - first).map((i) => weigh(Math.abs(first + i + 0.5 - centre) / scale));
  const sum = total(weights);
  return { first, weights: weights.map((weight) => weight / sum) };
}

/** Pillow resamples bytes in fixed point, with weights that are multiples of this. */
const BYTE_WEIGHT_STEP = 2 ** -22;

const roundWeights = ({ first, weights }: FilterTaps): FilterTaps => ({
  first,
  weights: weights.map((weight) => Math.round(weight / BYTE_WEIGHT_STEP) * BYTE_WEIGHT_STEP),
});

/** Resamples the middle axis of `[outer, length, inner]`. Bytes stay bytes, and are rounded as Pillow rounds them. */
export function resampleAxis(pixels: Pixels, length: number, inner: number, allTaps: readonly FilterTaps[]): Pixels {
  const isBytes = pixels instanceof Uint8Array;
  const taps = isBytes ? allTaps.map(roundWeights) : allTaps;
  const result = new (isBytes ? Uint8Array : Float32Array)((pixels.length / length) * taps.length);
  let next = 0;
  for (let start = 0; start < pixels.length; start += length * inner) {
    for (const { first, weights } of taps) {
      for (let i = 0; i < inner; i++) {
        const from = start + first * inner + i;
        let sum = 0;
        for (let tap = 0; tap < weights.length; tap++) sum += weights[tap] * pixels[from + tap * inner];
        result[next++] = isBytes ? Math.min(255, Math.max(0, sum + 0.5)) : sum;
      }
    }
  }
  return result;
}
