import type { DType } from '../../shared/tensor.js';
import { type Dim, product, type Shape, stridesOf } from '../graph/shape.js';

/** Threads in a workgroup, in every kernel. */
export const THREADS = 64;

export const scalarType = (dtype: DType) => (dtype === 'float32' ? 'f32' : 'i32');

export const literal = (value: number, dtype: DType) =>
  dtype === 'float32' ? `f32(${Math.fround(value).toExponential(8)})` : `i32(${value})`;

/** The lowest finite f32: WGSL has no literal for infinity. */
export const LOWEST = 'f32(-0x1.fffffep+127)';

/** A length as a u32 expression. Fixed ones are baked in; named sizes come from a uniform. */
export const u32 = (dim: Dim): string =>
  typeof dim === 'number'
    ? `${dim}u`
    : `(${[`${dim.factor}u`, ...dim.names.map((name) => `sizes.n_${name}`)].join(' * ')})`;

/** The position on each axis of the row-major `index`. */
export function unravel(index: string, shape: Shape): string[] {
  const strides = stridesOf(shape);
  return shape.map((dim, axis) => {
    if (dim === 1) return '0u';
    const steps = strides[axis] === 1 ? index : `${index} / ${u32(strides[axis])}`;
    return product(shape.slice(0, axis)) === 1 ? `(${steps})` : `(${steps} % ${u32(dim)})`;
  });
}

/** The row-major index of a position. Axes of length 1 are skipped, which is what broadcasts them. */
export function ravel(position: readonly string[], shape: Shape): string {
  const strides = stridesOf(shape);
  const terms = shape.flatMap((dim, axis) => (dim === 1 ? [] : [`${position[axis]} * ${u32(strides[axis])}`]));
  return terms.join(' + ') || '0u';
}

/** Reads a node: takes a WGSL expression for a row-major index, and gives one for the value there. */
export type Read = (index: string) => string;

/** The part of a shader that is particular to one kernel. It writes to `out`. */
export interface KernelBody {
  declarations?: string;
  /** Runs with `group`, the workgroup's number, and `lane`, the thread's number within it. */
  main: string;
  /** How many workgroups, given a way to find the length of a dim in this run. */
  groups(length: (dim: Dim) => number): number;
}

/** One thread for each of `count` elements, with its number in `i`. */
export const perElement = (count: Dim, statements: string): KernelBody => ({
  main: `
  let i = group * ${THREADS}u + lane;
  if (i >= ${u32(count)}) { return; }
  ${statements}`,
  groups: (length) => Math.ceil(length(count) / THREADS),
});
