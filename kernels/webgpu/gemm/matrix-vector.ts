import { range } from '../../../shared/math.js';
import type { KernelTuning } from '../tuning.js';
import { unroll } from '../wgsl.js';
import { createWorkgroupReducer, type ThreadLayout } from '../workgroup-reduce.js';
import { declareQuadLoads } from './loads.js';
import type { Tile } from './tile.js';

/** The most rows that share one pass over the right operand. */
export const MAX_VECTOR_ROWS = 4;

/**
 * For few rows, where a product is bound by reading the right operand once. A thread takes four columns, the layout's
 * slices share the inner axis, and nothing is staged.
 */
export function matrixVectorTile(rows: number, layout: ThreadLayout, tuning: KernelTuning): Tile {
  const { across, slices } = layout;
  const height = Math.min(rows, MAX_VECTOR_ROWS);
  const depth = 4 * slices;
  return {
    height,
    width: 4 * across,
    depth,
    build(problem) {
      const reducer = createWorkgroupReducer(tuning, layout);
      const totals = range(height).map((row) => reducer.reduce('Add', 'vec4f', `sum${row}`));
      const reduction = reducer.declare();
      return {
        ...reduction,
        declarations: reduction.declarations + declareQuadLoads(problem),
        main: `
  let slice = lane / ${across}u;
  let column = left + lane % ${across}u * 4u;
  let fromA = blockStartsA(s, top);
  let fromB = blockStartsB(s, column);
  ${unroll(height, (row) => `var sum${row} = vec4f();`)}
  for (var k = begin + slice * 4u; k < end; k += ${depth}u) {
    let a = blockA(fromA, k, end);
    let b = blockB(fromB, k, end);
    ${unroll(height, (row) => `sum${row} += a[${row}] * b;`)}
  }
  var sums = array(${totals});
  for (var j = slice; j < ${4 * height}u; j += ${slices}u) {
    store(part, s, top + j / 4u, column + j % 4u, sums[j / 4u][j % 4u]);
  }`,
      };
    },
  };
}
