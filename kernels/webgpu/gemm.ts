import type { GraphNode, OpOf } from '../graph/ir.js';
import { type Dim, multiplyDims, type Shape } from '../graph/shape.js';
import type { KernelTuning } from './tuning.js';
import { type ElementReader, estimateDim, ravel, u32, unravel } from './wgsl.js';

/**
 * One operand of a matrix product, as WGSL. An element's address is a vec3u: an offset, and for an image a row and a
 * column. The address is `start + step`, so that a kernel can compute `start` before its loop and share `step` among
 * its loads.
 */
interface GemmOperand {
  /** The part that depends on `s` and on `line`, which is a row of the left side or a column of the right. */
  start: string;
  /** The part that depends on `k`. */
  step: string;
  /** The element at the address `at`. */
  value: string;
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

const gemmKinds = ['matmul', 'conv', 'convImageGradient', 'convFilterGradient'] as const;
type GemmOp = OpOf<(typeof gemmKinds)[number]>;

export const isGemmOp = (op: GraphNode['op']): op is GemmOp => gemmKinds.some((kind) => kind === op.kind);

const flatOperand = (read: ElementReader, start: string, step: string): GemmOperand => ({
  start: `vec3u(${start}, 0u, 0u)`,
  step: `vec3u(${step}, 0u, 0u)`,
  value: read('at.x'),
});

function matmul(op: OpOf<'matmul'>, shape: Shape, left: Shape, [first, second]: readonly ElementReader[]): GemmProblem {
  const stack = multiplyDims(shape.slice(0, -2));
  const [rows, columns] = shape.slice(-2);
  const inner = left[shape.length - (op.transposeA ? 2 : 1)];
  const makeOperand = (read: ElementReader, lines: Dim, innerLast: boolean) => {
    const [lineStride, innerStride] = innerLast ? [inner, 1] : [1, lines];
    return flatOperand(
      read,
      `s * ${u32(multiplyDims([lines, inner]))} + line * ${u32(lineStride)}`,
      `k * ${u32(innerStride)}`,
    );
  };
  const a = makeOperand(first, rows, !op.transposeA);
  const b = makeOperand(second, columns, op.transposeB);
  return { stack, rows, columns, inner, a, b, index: ravel(['s', 'row', 'column'], [stack, rows, columns]) };
}

/** Describes a matmul, a convolution or one of its gradients as a matrix product. */
export function toGemmProblem(
  op: GemmOp,
  shape: Shape,
  args: readonly GraphNode[],
  reads: readonly ElementReader[],
): GemmProblem {
  if (op.kind === 'matmul') return matmul(op, shape, args[0].shape, reads);

  const [first, second] = reads;
  const { size, stride, padding } = op.window;
  const [image, filters, out] = {
    conv: [args[0].shape, args[1].shape, shape],
    convImageGradient: [shape, args[1].shape, args[0].shape],
    convFilterGradient: [args[1].shape, shape, args[0].shape],
  }[op.kind];
  const dropChannelAxis = (dims: Shape) => dims.toSpliced(1, 1);
  const planeSize = (dims: Shape) => u32(multiplyDims(dims.slice(2)));
  const exampleSize = (dims: Shape) => u32(multiplyDims(dims.slice(1)));
  /** The flat index of a pixel, in channel 0. */
  const positionOffset = (dims: Shape, position: string) =>
    `${position} / ${planeSize(dims)} * ${exampleSize(dims)} + ${position} % ${planeSize(dims)}`;
  const resultIndex = (dims: Shape) => `${positionOffset(dims, 'column')} + row * ${planeSize(dims)}`;

  if (op.kind === 'convImageGradient') {
    const [n, y, x] = unravel('line', dropChannelAxis(image));
    const [channel, dy, dx] = unravel('k', [filters[0], size, size]);
    const [row, column] = ['at.y', 'at.z'].map((coordinate) => `${coordinate} / ${stride}u`);
    const inBounds = `(at.y % ${stride}u + at.z % ${stride}u == 0u) & (${row} < ${u32(out[2])}) & (${column} < ${u32(out[3])})`;
    return {
      stack: 1,
      rows: image[1],
      columns: multiplyDims(dropChannelAxis(image)),
      inner: multiplyDims([filters[0], size, size]),
      a: flatOperand(second, `line * ${size * size}u`, ravel([channel, '0u', dy, dx], filters)),
      b: {
        start: `vec3u(${n} * ${exampleSize(out)}, ${y} + ${padding}u, ${x} + ${padding}u)`,
        step: `vec3u(${channel} * ${planeSize(out)}, 0u - ${dy}, 0u - ${dx})`,
        value: `select(0.0, ${first(`at.x + ${row} * ${u32(out[3])} + ${column}`)}, ${inBounds})`,
      },
      index: resultIndex(image),
    };
  }

  const address = (offset: string, y: string, x: string) =>
    `vec3u(${offset} + ${y} * ${u32(image[3])} + ${x}, ${y}, ${x})`;
  const corner = (position: string) => {
    const [n, y, x] = unravel(position, dropChannelAxis(out));
    const unpadded = address(`${n} * ${exampleSize(image)}`, `${y} * ${stride}u`, `${x} * ${stride}u`);
    return `${unpadded} - ${address('0u', `${padding}u`, `${padding}u`)}`;
  };
  const tap = (index: string) => {
    const [channel, dy, dx] = unravel(index, filters.slice(1));
    return address(`${channel} * ${planeSize(image)}`, dy, dx);
  };
  // A coordinate left of the edge wraps round to a huge u32, so one comparison checks both sides.
  const pixel = (read: ElementReader) =>
    padding ? `select(0.0, ${read('at.x')}, (at.y < ${u32(image[2])}) & (at.z < ${u32(image[3])}))` : read('at.x');
  const positions = multiplyDims(dropChannelAxis(out));
  const taps = multiplyDims(filters.slice(1));
  const shared = { stack: 1, rows: filters[0] };
  return op.kind === 'conv'
    ? {
        ...shared,
        columns: positions,
        inner: taps,
        a: flatOperand(second, `line * ${u32(taps)}`, 'k'),
        b: { start: corner('line'), step: tap('k'), value: pixel(first) },
        index: resultIndex(out),
      }
    : {
        ...shared,
        columns: taps,
        inner: positions,
        a: flatOperand(first, `line * ${planeSize(out)}`, positionOffset(out, 'k')),
        b: { start: tap('line'), step: corner('k'), value: pixel(second) },
        index: `row * ${u32(taps)} + column`,
      };
}

/** A running sum loses precision as it grows, and older Mesa silently ends a loop after 65,535 turns. */
const MAX_SUM_TERMS = 2 ** 14;

/**
 * Split-K: into how many parts to cut the inner axis. A filter gradient is a tiny result over a huge inner axis, and
 * would otherwise run on a single workgroup. The parts are added afterwards in a fixed order.
 */
export function chooseSplitCount(
  { stack, rows, columns, inner }: GemmProblem,
  { targetWorkgroups }: KernelTuning,
): number {
  const splitsToFillDevice = Math.min(
    (targetWorkgroups * 1024) / estimateDim(multiplyDims([stack, rows, columns])),
    estimateDim(inner) / 512,
  );
  return Math.floor(Math.min(Math.max(1, splitsToFillDevice, estimateDim(inner) / MAX_SUM_TERMS), 64));
}
