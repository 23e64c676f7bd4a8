import type { OpOf } from '../../graph/ir.js';
import { type Dim, divideDims, multiplyDims, type Shape } from '../../graph/shape.js';
import { type ElementReader, ravel, u32 } from '../wgsl.js';

/**
 * One operand of a matrix product, as WGSL. A line is a row of the left operand or a column of the right. An element's
 * address is a vec3u: an offset, and for an image a row and a column. The address is `start + step`, so that a kernel
 * can compute `start` before its loop and share `step` among its loads.
 */
export interface GemmOperand {
  /** The part of the address that depends on `s` and on `line`. */
  start: string;
  /** The part that depends on `k`. */
  step: string;
  /** The element at the address `at`. */
  value: string;
  /** The axis along which elements are neighbours in memory. */
  contiguous: 'line' | 'inner';
  /** Reads four elements along that axis from an offset on, if that can be one load. */
  vector?: ElementReader['vector'];
}

/**
 * A stack of matrix products, out[s] = a[s] b[s], over an inner axis `k`. A convolution and its two gradients are
 * products too (implicit GEMM): only the addresses differ.
 */
export interface GemmProblem {
  stack: Dim;
  rows: Dim;
  columns: Dim;
  inner: Dim;
  a: GemmOperand;
  b: GemmOperand;
  /** The index in the result of (s, row, column). */
  index: string;
}

interface FlatLayout extends Pick<GemmOperand, 'start' | 'step' | 'contiguous'> {
  /** How many elements follow one another along the contiguous axis. */
  runLength: Dim;
}

/** An operand whose address is an offset alone. */
export const flatOperand = (read: ElementReader, { start, step, contiguous, runLength }: FlatLayout): GemmOperand => ({
  start: `vec3u(${start}, 0u, 0u)`,
  step: `vec3u(${step}, 0u, 0u)`,
  value: read('at.x'),
  contiguous,
  vector: divideDims(runLength, 4) === undefined ? undefined : read.vector,
});

export function describeMatmul(
  { transposeA, transposeB }: OpOf<'matmul'>,
  shape: Shape,
  [left]: readonly Shape[],
  [first, second]: readonly ElementReader[],
): GemmProblem {
  const stack = multiplyDims(shape.slice(0, -2));
  const [rows, columns] = shape.slice(-2);
  const inner = left[shape.length - (transposeA ? 2 : 1)];
  const describeOperand = (read: ElementReader, lines: Dim, innerLast: boolean) => {
    const [lineStride, innerStride] = innerLast ? [inner, 1] : [1, lines];
    return flatOperand(read, {
      start: `s * ${u32(multiplyDims([lines, inner]))} + line * ${u32(lineStride)}`,
      step: `k * ${u32(innerStride)}`,
      contiguous: innerLast ? 'inner' : 'line',
      runLength: innerLast ? inner : lines,
    });
  };
  const a = describeOperand(first, rows, !transposeA);
  const b = describeOperand(second, columns, transposeB);
  return { stack, rows, columns, inner, a, b, index: ravel(['s', 'row', 'column'], [stack, rows, columns]) };
}
