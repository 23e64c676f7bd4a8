import type { Node, OpOf } from '../graph/ir.js';
import { type Dim, product, type Shape } from '../graph/shape.js';
import type { Tuning } from './tuning.js';
import { type Read, ravel, typical, u32, unravel } from './wgsl.js';

/**
 * One side of a product, as WGSL. An element's address is a vec3u: an offset, and for an image a row and a column. It is
 * the sum of two parts, so that a kernel can work one out before its loop and share the other among its loads.
 */
interface Operand {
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
export interface Product {
  stack: Dim;
  rows: Dim;
  columns: Dim;
  inner: Dim;
  a: Operand;
  b: Operand;
  /** The index in the result of (s, row, column). */
  index: string;
}

const productKinds = ['matmul', 'conv', 'convImageGradient', 'convFilterGradient'] as const;
type ProductOp = OpOf<(typeof productKinds)[number]>;

export const isProduct = (op: Node['op']): op is ProductOp => productKinds.some((kind) => kind === op.kind);

const flat = (read: Read, start: string, step: string): Operand => ({
  start: `vec3u(${start}, 0u, 0u)`,
  step: `vec3u(${step}, 0u, 0u)`,
  value: read('at.x'),
});

function matmul(op: OpOf<'matmul'>, shape: Shape, left: Shape, [first, second]: readonly Read[]): Product {
  const stack = product(shape.slice(0, -2));
  const [rows, columns] = shape.slice(-2);
  const inner = left[shape.length - (op.transposeA ? 2 : 1)];
  const side = (read: Read, lines: Dim, innerLast: boolean) => {
    const [lineStride, innerStride] = innerLast ? [inner, 1] : [1, lines];
    return flat(read, `s * ${u32(product([lines, inner]))} + line * ${u32(lineStride)}`, `k * ${u32(innerStride)}`);
  };
  const a = side(first, rows, !op.transposeA);
  const b = side(second, columns, op.transposeB);
  return { stack, rows, columns, inner, a, b, index: ravel(['s', 'row', 'column'], [stack, rows, columns]) };
}

export function asProduct(op: ProductOp, shape: Shape, args: readonly Node[], reads: readonly Read[]): Product {
  if (op.kind === 'matmul') return matmul(op, shape, args[0].shape, reads);

  const [first, second] = reads;
  const { size, stride, padding } = op.window;
  const [image, filters, out] = {
    conv: [args[0].shape, args[1].shape, shape],
    convImageGradient: [shape, args[1].shape, args[0].shape],
    convFilterGradient: [args[1].shape, shape, args[0].shape],
  }[op.kind];
  const placesOf = (of: Shape) => of.toSpliced(1, 1);
  const areaOf = (of: Shape) => u32(product(of.slice(2)));
  const volumeOf = (of: Shape) => u32(product(of.slice(1)));
  /** The index of a place, in channel 0. */
  const offsetOf = (of: Shape, place: string) =>
    `${place} / ${areaOf(of)} * ${volumeOf(of)} + ${place} % ${areaOf(of)}`;
  const indexIn = (of: Shape) => `${offsetOf(of, 'column')} + row * ${areaOf(of)}`;

  if (op.kind === 'convImageGradient') {
    const [n, y, x] = unravel('line', placesOf(image));
    const [channel, dy, dx] = unravel('k', [filters[0], size, size]);
    const [row, column] = ['at.y', 'at.z'].map((coordinate) => `${coordinate} / ${stride}u`);
    const hit = `(at.y % ${stride}u + at.z % ${stride}u == 0u) & (${row} < ${u32(out[2])}) & (${column} < ${u32(out[3])})`;
    return {
      stack: 1,
      rows: image[1],
      columns: product(placesOf(image)),
      inner: product([filters[0], size, size]),
      a: flat(second, `line * ${size * size}u`, ravel([channel, '0u', dy, dx], filters)),
      b: {
        start: `vec3u(${n} * ${volumeOf(out)}, ${y} + ${padding}u, ${x} + ${padding}u)`,
        step: `vec3u(${channel} * ${areaOf(out)}, 0u - ${dy}, 0u - ${dx})`,
        value: `select(0.0, ${first(`at.x + ${row} * ${u32(out[3])} + ${column}`)}, ${hit})`,
      },
      index: indexIn(image),
    };
  }

  const address = (offset: string, y: string, x: string) =>
    `vec3u(${offset} + ${y} * ${u32(image[3])} + ${x}, ${y}, ${x})`;
  const corner = (place: string) => {
    const [n, y, x] = unravel(place, placesOf(out));
    const unpadded = address(`${n} * ${volumeOf(image)}`, `${y} * ${stride}u`, `${x} * ${stride}u`);
    return `${unpadded} - ${address('0u', `${padding}u`, `${padding}u`)}`;
  };
  const tap = (index: string) => {
    const [channel, dy, dx] = unravel(index, filters.slice(1));
    return address(`${channel} * ${areaOf(image)}`, dy, dx);
  };
  // A coordinate left of the edge wraps round to a huge u32, so one comparison checks both sides.
  const pixel = (read: Read) =>
    padding ? `select(0.0, ${read('at.x')}, (at.y < ${u32(image[2])}) & (at.z < ${u32(image[3])}))` : read('at.x');
  const places = product(placesOf(out));
  const taps = product(filters.slice(1));
  const shared = { stack: 1, rows: filters[0] };
  return op.kind === 'conv'
    ? {
        ...shared,
        columns: places,
        inner: taps,
        a: flat(second, `line * ${u32(taps)}`, 'k'),
        b: { start: corner('line'), step: tap('k'), value: pixel(first) },
        index: indexIn(out),
      }
    : {
        ...shared,
        columns: taps,
        inner: places,
        a: flat(first, `line * ${areaOf(out)}`, offsetOf(out, 'k')),
        b: { start: tap('line'), step: corner('k'), value: pixel(second) },
        index: `row * ${u32(taps)} + column`,
      };
}

/** A running sum loses precision as it grows, and older Mesa silently ends a loop after 65,535 turns. */
const LONG_SUM = 2 ** 14;

/**
 * Into how many parts to cut the inner axis. A filter gradient is a tiny result over a huge inner axis, and would
 * otherwise run on a single workgroup. The parts are added afterwards in a fixed order.
 */
export function splitsFor({ stack, rows, columns, inner }: Product, { busyResults }: Tuning): number {
  const toFill = Math.min(busyResults / typical(product([stack, rows, columns])), typical(inner) / 512);
  return Math.floor(Math.min(Math.max(1, toFill, typical(inner) / LONG_SUM), 64));
}
