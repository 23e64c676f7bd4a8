import { range } from '../../../shared/math.js';
import type { MatmulTuning, SubgroupMatrixShape } from '../tuning.js';
import { stagingLoop } from './staging.js';
import { type Tile, unroll } from './tile.js';

/** Four subgroups each compute a square of results this wide. */
const QUADRANT = 32;
const SIDE = 2 * QUADRANT;

const DIRECTIVES = [
  'enable subgroups;',
  'enable chromium_experimental_subgroup_matrix;',
  // Every thread rescales by the same factor. The compiler cannot prove that, because it comes from an atomic.
  'diagnostic(off, chromium.subgroup_matrix_uniformity);',
];

/**
 * For a GPU with matrix units. A slab holds its lines one after another. A driver may run smaller subgroups than its
 * largest, and those after the first four then only help to load and store.
 */
export function subgroupMatrixTile(shape: SubgroupMatrixShape, operandType: MatmulTuning['operandType']): Tile {
  const { rows, columns, inner, maxSubgroupSize } = shape;
  const threads = Math.max(4 * maxSubgroupSize, 128);
  // A line takes 64 bytes, and 16 more so that lines start in different memory banks.
  const [depth, stride] = operandType === 'f16' ? [32, 40] : [16, 20];
  const matricesDown = QUADRANT / rows;
  const matricesAcross = QUADRANT / columns;
  const matrixSize = rows * columns;
  const sums = range(matricesDown * matricesAcross).map((i) => `sum${i}`);

  const loadA = (i: number) =>
    `subgroupMatrixLoad<subgroup_matrix_left<${operandType}, ${inner}, ${rows}>, row_major>` +
    `(&slabA, (subgroup / 2u * ${QUADRANT}u + ${i * rows}u) * ${stride}u + k, ${stride}u)`;
  const loadB = (j: number) =>
    `subgroupMatrixLoad<subgroup_matrix_right<${operandType}, ${columns}, ${inner}>, col_major>` +
    `(&slabB, (subgroup % 2u * ${QUADRANT}u + ${j * columns}u) * ${stride}u + k, ${stride}u)`;
  const addProduct = (i: number) =>
    `${sums[i]} = subgroupMatrixMultiplyAccumulate(a${Math.floor(i / matricesAcross)}, b${i % matricesAcross}, ${sums[i]});`;
  // A bound that is known only at run time keeps the loop from being unrolled, which doubled the time to compile.
  const multiply = `
    let filled = select(0u, min(${depth}u, end + ${depth}u - base), subgroup < 4u);
    for (var k = 0u; k < filled; k += ${inner}u) {
      ${unroll(matricesDown, (i) => `let a${i} = ${loadA(i)};`)}
      ${unroll(matricesAcross, (j) => `let b${j} = ${loadB(j)};`)}
      ${unroll(sums.length, addProduct)}
    }`;
  const rescale = (factor: string) => `
    if (${factor} != 1.0) {
      ${sums.map((sum) => `${sum} = subgroupMatrixScalarMultiply(${sum}, ${factor});`).join('\n      ')}
    }`;
  return {
    height: SIDE,
    width: SIDE,
    depth,
    build(problem) {
      const loop = stagingLoop(problem, {
        height: SIDE,
        width: SIDE,
        depth,
        threads,
        operandType,
        multiply,
        rescale,
        write: (side, line, quad, value) =>
          `{ let value = ${value}; ${unroll(4, (k) => `slab${side}[${line} * ${stride}u + ${quad} * 4u + ${k}u] = value[${k}];`)} }`,
      });
      return {
        threads,
        directives: [...loop.directives, ...DIRECTIVES],
        builtins: ['@builtin(subgroup_id) subgroup: u32'],
        declarations: `${loop.declarations}
var<workgroup> slabA: array<${operandType}, ${SIDE * stride}>;
var<workgroup> slabB: array<${operandType}, ${SIDE * stride}>;
var<workgroup> finished: array<f32, ${4 * matrixSize}>;`,
        // A thread cannot read a subgroup matrix, so the results pass through shared memory, one from each quadrant a turn.
        main: `
  ${sums.map((sum) => `var ${sum} = subgroup_matrix_result<f32, ${columns}, ${rows}>();`).join('\n  ')}${loop.main}
  for (var turn = 0u; turn < ${sums.length}u; turn++) {
    if (subgroup < 4u) {
      ${unroll(sums.length, (i) => `if (turn == ${i}u) { subgroupMatrixStore<row_major>(&finished, subgroup * ${matrixSize}u, ${sums[i]}, ${columns}u); }`)}
    }
    workgroupBarrier();
    for (var j = lane; j < ${4 * matrixSize}u; j += ${threads}u) {
      let quadrant = j / ${matrixSize}u;
      let row = quadrant / 2u * ${QUADRANT}u + turn / ${matricesAcross}u * ${rows}u + j / ${columns}u % ${rows}u;
      let column = quadrant % 2u * ${QUADRANT}u + turn % ${matricesAcross}u * ${columns}u + j % ${columns}u;
      store(part, s, top + row, left + column, ${loop.finish('finished[j]')});
    }
    workgroupBarrier();
  }`,
      };
    },
  };
}
