import { range } from '../../shared/math.js';
import { type Dim, multiplyDims } from '../graph/shape.js';
import type { GemmProblem } from './gemm.js';
import type { KernelTuning } from './tuning.js';
import { estimateDim, type KernelBody, u32, WORKGROUP_SIZE } from './wgsl.js';

/**
 * The WGSL with which a workgroup computes its tile of the result. `main` sums over `k` from `begin` to `end`, for the
 * rows from `top` and the columns from `left`. Reads past the last row or column are harmless, because `store` drops
 * their results.
 */
interface Tile extends Omit<KernelBody, 'groups'> {
  height: number;
  width: number;
}

const lines = (count: number, line: (i: number) => string) => range(count).map(line).join('\n    ');

/** Each thread keeps a square of results this wide in registers. */
const REGISTER_TILE = 4;
/** How much of the inner axis a workgroup stages in shared memory at a time. */
const STAGING_DEPTH = 16;

/** A workgroup's threads down and across: the layout that pads this shape least, and the squarest among those. */
function chooseThreadLayout({ rows, columns }: GemmProblem): [number, number] {
  const covered = (dim: Dim, threads: number) => Math.ceil(estimateDim(dim) / (threads * REGISTER_TILE)) * threads;
  const cost = (threadsDown: number) => covered(rows, threadsDown) * covered(columns, WORKGROUP_SIZE / threadsDown);
  const threadsDown = [8, 4, 16, 2, 32].reduce((best, candidate) => (cost(candidate) < cost(best) ? candidate : best));
  return [threadsDown, WORKGROUP_SIZE / threadsDown];
}

/** For a GPU: the workgroup stages slabs of both operands in shared memory. */
function stagedTile(problem: GemmProblem): Tile {
  const [threadsDown, across] = chooseThreadLayout(problem);
  // A thread loads the same rows or columns in every slab, so their addresses are computed once.
  const starts = (side: string, threads: number, first: string) =>
    lines(
      REGISTER_TILE,
      (p) => `let from${side}${p} = start${side}(s, ${first} + lane % ${threads}u * ${REGISTER_TILE}u + ${p}u);`,
    );
  const stage = (side: string, threads: number) => `
    for (var slot = lane; slot < ${threads * STAGING_DEPTH}u; slot += ${WORKGROUP_SIZE}u) {
      let k = base + slot / ${threads}u;
      let values = vec4f(${range(REGISTER_TILE).map((p) => `load${side}(from${side}${p}, k)`)});
      slab${side}[slot] = select(vec4f(), values, k < end);
    }`;
  return {
    height: threadsDown * REGISTER_TILE,
    width: across * REGISTER_TILE,
    declarations: `
var<workgroup> slabA: array<vec4f, ${threadsDown * STAGING_DEPTH}>;
var<workgroup> slabB: array<vec4f, ${across * STAGING_DEPTH}>;`,
    main: `
  let y = lane / ${across}u;
  let x = lane % ${across}u;
  ${starts('A', threadsDown, 'top')}
  ${starts('B', across, 'left')}
  ${lines(REGISTER_TILE, (p) => `var sum${p} = vec4f();`)}
  for (var base = begin; base < end; base += ${STAGING_DEPTH}u) {
    ${stage('A', threadsDown)}
    ${stage('B', across)}
    workgroupBarrier();
    for (var k = 0u; k < ${STAGING_DEPTH}u; k++) {
      let a = slabA[k * ${threadsDown}u + y];
      let b = slabB[k * ${across}u + x];
      ${lines(REGISTER_TILE, (p) => `sum${p} += a[${p}] * b;`)}
    }
    workgroupBarrier();
  }
  for (var p = 0u; p < ${REGISTER_TILE}u; p++) {
    ${lines(REGISTER_TILE, (row) => `store(part, s, top + y * ${REGISTER_TILE}u + ${row}u, left + x * ${REGISTER_TILE}u + p, sum${row}[p]);`)}
  }`,
  };
}

/** The threads that lavapipe runs as one vector. */
const LANES = 8;
/** The most rows and columns that a thread keeps. More takes longer to compile. */
const MAX_REGISTER_TILE = { rows: 16, columns: 8 };

/** The least size, up to `maxSize`, that covers `length` in as few pieces as `maxSize` does. */
const balancedTileSize = (length: number, maxSize: number) => Math.ceil(length / Math.ceil(length / maxSize));

/**
 * For a software adapter: no shared memory and no barrier. A workgroup is one SIMD vector, whose lanes take different
 * columns of the same rows. A load that differs by lane costs as much as dozens of multiplications, and this way the
 * left operand's loads do not differ.
 */
function directTile({ rows, columns }: GemmProblem): Tile {
  const height = balancedTileSize(estimateDim(rows), MAX_REGISTER_TILE.rows);
  const across = balancedTileSize(Math.ceil(estimateDim(columns) / LANES), MAX_REGISTER_TILE.columns);
  const sums = range(height * across).map((i) => `sum${i}`);
  const addRow = (row: number) =>
    `let a${row} = loadA(fromA${row}, k);\n    ${lines(across, (c) => `${sums[row * across + c]} += a${row} * b${c};`)}`;
  return {
    height,
    width: across * LANES,
    threads: LANES,
    // The stores are a loop that cannot be unrolled: a copy of one for each sum took most of the time to compile.
    main: `
  ${lines(height, (row) => `let fromA${row} = startA(s, top + ${row}u);`)}
  ${lines(across, (c) => `let fromB${c} = startB(s, left + ${c * LANES}u + lane);`)}
  ${sums.map((sum) => `var ${sum} = 0.0;`).join(' ')}
  for (var k = begin; k < end; k++) {
    ${lines(across, (c) => `let b${c} = loadB(fromB${c}, k);`)}
    ${lines(height, addRow)}
  }
  var sums = array(${sums});
  let count = min(${height}u, ${u32(rows)} - top) * ${across}u;
  for (var j = 0u; j < count; j++) {
    store(part, s, top + j / ${across}u, left + j % ${across}u * ${LANES}u + lane, sums[j]);
  }`,
  };
}

/** With `splits` above 1 it writes that many partial results, one after another. */
export function tiledGemmKernel(problem: GemmProblem, splits: number, { usesSharedMemory }: KernelTuning): KernelBody {
  const { stack, rows, columns, inner, a, b } = problem;
  const tile = usesSharedMemory ? stagedTile(problem) : directTile(problem);
  const { height, width } = tile;
  const operands = Object.entries({ A: a, B: b }).map(
    ([side, { start, step, value }]) => `
fn start${side}(s: u32, line: u32) -> vec3u { return ${start}; }
fn load${side}(start: vec3u, k: u32) -> f32 { let at = start + (${step}); return ${value}; }`,
  );
  return {
    ...tile,
    declarations: `${tile.declarations ?? ''}${operands.join('')}
fn store(part: u32, s: u32, row: u32, column: u32, value: f32) {
  if ((row < ${u32(rows)}) & (column < ${u32(columns)})) {
    put(part * ${u32(multiplyDims([stack, rows, columns]))} + ${problem.index}, value);
  }
}`,
    main: `
  let tilesAcross = (${u32(columns)} + ${width - 1}u) / ${width}u;
  let tiles = tilesAcross * ((${u32(rows)} + ${height - 1}u) / ${height}u);
  let part = group / tiles % ${splits}u;
  let s = group / tiles / ${splits}u;
  if (s >= ${u32(stack)}) { return; }
  let top = group % tiles / tilesAcross * ${height}u;
  let left = group % tilesAcross * ${width}u;
  let span = (${u32(inner)} + ${splits - 1}u) / ${splits}u;
  let begin = part * span;
  let end = min(begin + span, ${u32(inner)});${tile.main}`,
    groups: (length) => Math.ceil(length(columns) / width) * Math.ceil(length(rows) / height) * splits * length(stack),
  };
}
