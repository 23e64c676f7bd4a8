import { range } from '../../shared/records.js';
import type { Node, OpOf } from '../graph/ir.js';
import { type Dim, product, type Shape } from '../graph/shape.js';
import { type KernelBody, type Read, ravel, THREADS, u32, unravel } from './wgsl.js';

/**
 * A stack of matrix products, out[s] = a[s] b[s], whose operands are reached through WGSL. A convolution and its two
 * gradients are products too (implicit GEMM): only these snippets differ.
 */
export interface Product {
  stack: Dim;
  rows: Dim;
  columns: Dim;
  inner: Dim;
  /** Statements that return a's element at (s, row, k). */
  a: string;
  /** Statements that return b's element at (s, k, column). */
  b: string;
  /** The index in the result of (s, row, column). */
  index: string;
}

type ProductOp = OpOf<'matmul' | 'conv' | 'convImageGradient' | 'convFilterGradient'>;

export function asProduct(
  op: ProductOp,
  shape: Shape,
  args: readonly Node[],
  [first, second]: readonly Read[],
): Product {
  if (op.kind === 'matmul') {
    const stack = product(shape.slice(0, -2));
    const [rows, columns] = shape.slice(-2);
    const inner = args[0].shape[shape.length - (op.transposeA ? 2 : 1)];
    const element = (row: string, column: string, sides: Dim[], transposed: boolean) =>
      transposed
        ? ravel(['s', column, row], [stack, ...sides.toReversed()])
        : ravel(['s', row, column], [stack, ...sides]);
    const a = `return ${first(element('row', 'k', [rows, inner], op.transposeA))};`;
    const b = `return ${second(element('k', 'column', [inner, columns], op.transposeB))};`;
    return { stack, rows, columns, inner, a, b, index: element('row', 'column', [rows, columns], false) };
  }

  const { size, stride, padding } = op.window;
  const [image, filters, out] = {
    conv: [args[0].shape, args[1].shape, shape],
    convImageGradient: [shape, args[1].shape, args[0].shape],
    convFilterGradient: [args[1].shape, shape, args[0].shape],
  }[op.kind];
  const placesOf = (of: Shape) => of.toSpliced(1, 1);
  const at = (of: Shape, channel: string, place: string) =>
    ravel(unravel(place, placesOf(of)).toSpliced(1, 0, channel), of);
  // A coordinate left of the edge wraps round to a huge u32, so one comparison checks both sides.
  const pixelUnder = (read: Read, place: string, tap: string) => {
    const [[n, y, x], [channel, dy, dx]] = [unravel(place, placesOf(out)), unravel(tap, filters.slice(1))];
    return `
  let top = ${y} * ${stride}u + ${dy}; let y = top - ${padding}u;
  let left = ${x} * ${stride}u + ${dx}; let x = left - ${padding}u;
  return select(0.0, ${read(ravel([n, channel, 'y', 'x'], image))}, y < ${u32(image[2])} && x < ${u32(image[3])});`;
  };
  const [places, taps] = [product(placesOf(out)), product(filters.slice(1))];

  if (op.kind === 'conv') {
    const a = `return ${second(`row * ${u32(taps)} + k`)};`;
    return {
      stack: 1,
      rows: filters[0],
      columns: places,
      inner: taps,
      a,
      b: pixelUnder(first, 'column', 'k'),
      index: at(out, 'row', 'column'),
    };
  }
  if (op.kind === 'convFilterGradient') {
    const a = `return ${first(at(out, 'row', 'k'))};`;
    return {
      stack: 1,
      rows: filters[0],
      columns: taps,
      inner: places,
      a,
      b: pixelUnder(second, 'k', 'column'),
      index: `row * ${u32(taps)} + column`,
    };
  }
  const [[n, y, x], [channel, dy, dx]] = [unravel('column', placesOf(image)), unravel('k', [filters[0], size, size])];
  return {
    stack: 1,
    rows: image[1],
    columns: product(placesOf(image)),
    inner: product([filters[0], size, size]),
    a: `return ${second(ravel([channel, 'row', dy, dx], filters))};`,
    b: `
  let top = ${y} + ${padding}u - ${dy}; let y = top / ${stride}u;
  let left = ${x} + ${padding}u - ${dx}; let x = left / ${stride}u;
  let hit = top % ${stride}u == 0u && left % ${stride}u == 0u && y < ${u32(out[2])} && x < ${u32(out[3])};
  return select(0.0, ${first(ravel([n, channel, 'y', 'x'], out))}, hit);`,
    index: at(image, 'row', 'column'),
  };
}

/** A guess at a length, for choices that must be made before the sizes are known. */
export const typical = (dim: Dim) => (typeof dim === 'number' ? dim : dim.factor * 32 ** dim.names.length);

/** Each thread keeps a square of results this wide in registers. */
const PATCH = 4;
/** How much of the inner axis a workgroup stages in shared memory at a time. */
const DEPTH = 16;

/** Threads down and across: the arrangement that wastes least on this shape, and the squarest of those. */
function arrangement({ rows, columns }: Product): [number, number] {
  const covered = (dim: Dim, threads: number) => Math.ceil(typical(dim) / (threads * PATCH)) * threads;
  const cost = (down: number) => covered(rows, down) * covered(columns, THREADS / down);
  const down = [8, 4, 16, 2, 32].reduce((best, candidate) => (cost(candidate) < cost(best) ? candidate : best));
  return [down, THREADS / down];
}

/**
 * Into how many parts to cut the inner axis. A filter gradient is a tiny result over a huge inner axis, and would
 * otherwise run on a single workgroup. The parts are added afterwards in a fixed order.
 */
export function splitsFor({ stack, rows, columns, inner }: Product): number {
  const wanted = Math.min(2 ** 16 / typical(product([stack, rows, columns])), typical(inner) / 512, 64);
  return Math.max(1, Math.floor(wanted));
}

/** A tiled product. With `splits` above 1 it writes that many partial results, one after another. */
export function tiledProduct(problem: Product, splits: number): KernelBody {
  const [down, across] = arrangement(problem);
  const [height, width] = [down * PATCH, across * PATCH];
  const patch = range(PATCH);
  const stage = (tile: string, threads: number, load: (offset: string) => string) => `
    for (var slot = lane; slot < ${threads * DEPTH}u; slot += ${THREADS}u) {
      let k = base + slot / ${threads}u;
      let first = slot % ${threads}u * ${PATCH}u;
      ${tile}[slot] = select(vec4f(), vec4f(${patch.map((p) => load(`first + ${p}u`)).join(', ')}), k < end);
    }`;
  return {
    // Reads past the last row or column are harmless, because their results are never stored.
    declarations: `
var<workgroup> tileA: array<vec4f, ${down * DEPTH}>;
var<workgroup> tileB: array<vec4f, ${across * DEPTH}>;
fn loadA(s: u32, row: u32, k: u32) -> f32 { ${problem.a} }
fn loadB(s: u32, k: u32, column: u32) -> f32 { ${problem.b} }
fn store(part: u32, s: u32, row: u32, start: u32, values: vec4f) {
  for (var p = 0u; p < ${PATCH}u; p++) {
    let column = start + p;
    if (row < ${u32(problem.rows)} && column < ${u32(problem.columns)}) {
      out[part * ${u32(product([problem.stack, problem.rows, problem.columns]))} + ${problem.index}] = values[p];
    }
  }
}`,
    main: `
  let tilesAcross = (${u32(problem.columns)} + ${width - 1}u) / ${width}u;
  let tiles = tilesAcross * ((${u32(problem.rows)} + ${height - 1}u) / ${height}u);
  let part = group / tiles % ${splits}u;
  let s = group / tiles / ${splits}u;
  if (s >= ${u32(problem.stack)}) { return; }
  let top = group % tiles / tilesAcross * ${height}u;
  let left = group % tilesAcross * ${width}u;
  let span = (${u32(problem.inner)} + ${splits - 1}u) / ${splits}u;
  let end = min(part * span + span, ${u32(problem.inner)});
  let y = lane / ${across}u;
  let x = lane % ${across}u;
  ${patch.map((p) => `var sum${p} = vec4f();`).join(' ')}
  for (var base = part * span; base < end; base += ${DEPTH}u) {
    ${stage('tileA', down, (offset) => `loadA(s, top + ${offset}, k)`)}
    ${stage('tileB', across, (offset) => `loadB(s, k, left + ${offset})`)}
    workgroupBarrier();
    for (var k = 0u; k < ${DEPTH}u; k++) {
      let a = tileA[k * ${down}u + y];
      let b = tileB[k * ${across}u + x];
      ${patch.map((p) => `sum${p} += a[${p}] * b;`).join(' ')}
    }
    workgroupBarrier();
  }
  ${patch.map((p) => `store(part, s, top + y * ${PATCH}u + ${p}u, left + x * ${PATCH}u, sum${p});`).join('\n  ')}`,
    groups: (length) =>
      Math.ceil(length(problem.columns) / width) *
      Math.ceil(length(problem.rows) / height) *
      splits *
      length(problem.stack),
  };
}
