/** One image's mask, at the size that the model takes. As runs of equal pixels, even a large site's masks fit in memory. */
export interface RunLengthMask {
  /** The classes that occur in it. */
  readonly classes: readonly string[];
  /** Pairs of an index into `classes`, or `IGNORED_PIXEL`, and a number of pixels. Runs go on from one line to the next. */
  readonly runs: Int32Array;
}

export const MAX_MASK_CLASSES = 256;

/** The label of a pixel that is neither trained on nor scored. */
export const IGNORED_PIXEL = -1;

/** The class of a pixel's value, such as `3` or `#ff8000`. A colour's value is negative. */
export const nameMaskValue = (value: number) =>
  value < 0 ? `#${(-value).toString(16).padStart(6, '0')}` : String(value);

/** `values` has each pixel's, and none of them is NaN. */
export function encodeRuns(values: ArrayLike<number>, ignored: number | undefined): RunLengthMask {
  const found: number[] = [];
  const runs: number[] = [];
  for (let start = 0, end = 0; start < values.length; start = end) {
    const value = values[start];
    while (values[end] === value) end++;
    if (value !== ignored && !found.includes(value)) found.push(value);
    runs.push(value === ignored ? IGNORED_PIXEL : found.indexOf(value), end - start);
  }
  return { classes: found.map(nameMaskValue), runs: Int32Array.from(runs) };
}

/** Writes each pixel's index into `classes`. */
export function writeMask(
  mask: RunLengthMask,
  classes: readonly string[],
  target: Int32Array | Float32Array,
  offset: number,
): void {
  const indices = mask.classes.map((name) => classes.indexOf(name));
  let start = offset;
  for (let i = 0; i < mask.runs.length; i += 2) {
    const end = start + mask.runs[i + 1];
    target.fill(indices[mask.runs[i]] ?? IGNORED_PIXEL, start, end);
    start = end;
  }
}
