import { range } from '../../../shared/math.js';
import { SOFTWARE_LANES, u32, unroll } from '../wgsl.js';
import { declareElementLoads } from './loads.js';
import type { Tile } from './tile.js';

/** The most rows and columns that a thread keeps. More takes longer to compile. */
const MAX_REGISTER_TILE = { rows: 16, columns: 8 };

/** The least size, up to `maxSize`, that covers `length` in as few pieces as `maxSize` does. */
const balancedTileSize = (length: number, maxSize: number) => Math.ceil(length / Math.ceil(length / maxSize));

/**
 * For a software adapter: no shared memory and no barrier. A workgroup is one SIMD vector, whose lanes take different
 * columns of the same rows. A load that differs by lane costs as much as dozens of multiplications, and this way the
 * left operand's loads do not differ.
 */
export function directTile(rows: number, columns: number): Tile {
  const height = balancedTileSize(rows, MAX_REGISTER_TILE.rows);
  const across = balancedTileSize(Math.ceil(columns / SOFTWARE_LANES), MAX_REGISTER_TILE.columns);
  const sums = range(height * across).map((i) => `sum${i}`);
  const addRow = (row: number) =>
    `let a${row} = loadA(fromA${row}, k);\n    ${unroll(across, (c) => `${sums[row * across + c]} += a${row} * b${c};`)}`;
  return {
    height,
    width: across * SOFTWARE_LANES,
    depth: 1,
    build: (problem) => ({
      threads: SOFTWARE_LANES,
      declarations: declareElementLoads(problem),
      // The stores are a loop that cannot be unrolled: a copy of one for each sum took most of the time to compile.
      main: `
  ${unroll(height, (row) => `let fromA${row} = startA(s, top + ${row}u);`)}
  ${unroll(across, (c) => `let fromB${c} = startB(s, left + ${c * SOFTWARE_LANES}u + lane);`)}
  ${sums.map((sum) => `var ${sum} = 0.0;`).join(' ')}
  for (var k = begin; k < end; k++) {
    ${unroll(across, (c) => `let b${c} = loadB(fromB${c}, k);`)}
    ${unroll(height, addRow)}
  }
  var sums = array(${sums});
  let count = min(${height}u, ${u32(problem.rows)} - top) * ${across}u;
  for (var j = 0u; j < count; j++) {
    store(part, s, top + j / ${across}u, left + j % ${across}u * ${SOFTWARE_LANES}u + lane, sums[j]);
  }`,
    }),
  };
}
