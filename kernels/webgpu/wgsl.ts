import { range } from '../../shared/math.js';
import type { DType } from '../../shared/tensor/tensor.js';
import { computeStrides, type Dim, multiplyDims, padRank, type Shape } from '../graph/shape.js';

/** Threads in a workgroup, in most kernels. */
export const WORKGROUP_SIZE = 64;
/** The threads that a software adapter runs as one vector. */
export const SOFTWARE_LANES = 8;

/** One statement for each number below `count`. Arrays would serve, but a compiler may not keep those in registers. */
export const unroll = (count: number, statement: (i: number) => string): string =>
  range(count).map(statement).join('\n    ');

export const scalarType = (dtype: DType) => (dtype === 'float32' ? 'f32' : 'i32');

export const literal = (value: number, dtype: DType) =>
  dtype === 'float32' ? `f32(${Math.fround(value).toExponential(8)})` : `i32(${value})`;

/** The lowest finite f32: WGSL has no literal for infinity. */
export const LOWEST_F32 = 'f32(-0x1.fffffep+127)';

/** A length as a u32 expression. Fixed ones are baked in; named sizes come from a uniform. */
export const u32 = (dim: Dim): string =>
  typeof dim === 'number'
    ? `${dim}u`
    : `(${[`${dim.factor}u`, ...dim.names.map((name) => `sizes.n_${name}`)].join(' * ')})`;

/** The position on each axis of the row-major `index`. */
export function unravel(index: string, shape: Shape): string[] {
  const strides = computeStrides(shape);
  return shape.map((dim, axis) => {
    if (dim === 1) return '0u';
    const steps = strides[axis] === 1 ? index : `${index} / ${u32(strides[axis])}`;
    return multiplyDims(shape.slice(0, axis)) === 1 ? `(${steps})` : `(${steps} % ${u32(dim)})`;
  });
}

/** The row-major index of a position. Axes of length 1 are skipped, which is what broadcasts them. */
export function ravel(position: readonly string[], shape: Shape): string {
  const strides = computeStrides(shape);
  const terms = shape.flatMap((dim, axis) => (dim === 1 ? [] : [`${position[axis]} * ${u32(strides[axis])}`]));
  return terms.join(' + ') || '0u';
}

/** Merges neighbouring axes that `part` has both kept or both cut to 1, since each axis costs a division. */
function coalesceAxes(whole: Shape, part: Shape): { whole: Shape; part: Shape } {
  const runs: { length: Dim; kept: boolean }[] = [];
  for (const [axis, dim] of padRank(part, whole.length).entries()) {
    if (whole[axis] === 1) continue;
    const last = runs.at(-1);
    const kept = dim !== 1;
    if (last?.kept === kept) last.length = multiplyDims([last.length, whole[axis]]);
    else runs.push({ length: whole[axis], kept });
  }
  return { whole: runs.map(({ length }) => length), part: runs.map(({ length, kept }) => (kept ? length : 1)) };
}

/** The index in `source` of the element that appears at `index` once `source` is broadcast to `shape`. */
export function broadcastSourceIndex(index: string, shape: Shape, source: Shape): string {
  const { whole, part } = coalesceAxes(shape, source);
  return ravel(unravel(index, whole), part);
}

/** The inverse: the first index in `shape` to which the element at `index` of `source` is broadcast. */
export function broadcastTargetIndex(shape: Shape, source: Shape, index: string): string {
  const { whole, part } = coalesceAxes(shape, source);
  return ravel(unravel(index, part), whole);
}

/** Reads a node: takes a WGSL expression for a row-major index, and gives one for the value there. */
export interface ElementReader {
  (index: string): string;
  /** Four elements from an index that is a multiple of 4. Set if that is one load. */
  vector?: (index: string) => string;
}

/** The part of a shader that is particular to one kernel. It calls `put(index, value)` once for each result. */
export interface KernelBody {
  /** Such as `enable f16;`. */
  directives?: string[];
  /** Further parameters of the entry point, such as `@builtin(subgroup_id) subgroup: u32`. */
  builtins?: string[];
  declarations?: string;
  /** Runs with `group`, the workgroup's number, and `lane`, the thread's number within it. */
  main: string;
  /** The threads in a workgroup. By default `WORKGROUP_SIZE`. */
  threads?: number;
  /** The number of workgroups to dispatch. `length` resolves a dimension for this run. */
  groups(length: (dim: Dim) => number): number;
}

/** Runs `statements` for each `i` below `count`, with `elementsPerThread` of them to a thread. */
export function perElementKernel(count: Dim, statements: string, elementsPerThread = 1): KernelBody {
  const span = WORKGROUP_SIZE * elementsPerThread;
  const first = `group * ${span}u + lane`;
  const end = `min(group * ${span}u + ${span}u, ${u32(count)})`;
  const head =
    elementsPerThread === 1
      ? `let i = ${first};\n  if (i < ${u32(count)})`
      : `for (var i = ${first}; i < ${end}; i += ${WORKGROUP_SIZE}u)`;
  return { main: `\n  ${head} {\n  ${statements}\n  }`, groups: (length) => Math.ceil(length(count) / span) };
}
