/** One image's mask, at the size that the model takes. As runs of equal pixels, even a large site's masks fit in memory. */
export interface RunLengthMask {
  /** The classes that occur in it. */
  readonly classes: readonly string[];
  /** Pairs of an index into `classes`, or `IGNORED_PIXEL`, and a number of pixels. Runs go on from one line to the next. */
  readonly runs: Int32Array;
}

/** The label of a pixel that is neither trained on nor scored. */
export const IGNORED_PIXEL = -1;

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
