import { range } from '../../../shared/math.js';
import { MAX_THREADS } from '../limits.js';
import type { MatmulTuning, SubgroupMatrixShape } from '../tuning.js';
import { unroll } from '../wgsl.js';
import { stagingLoop } from './staging.js';
import type { Tile } from './tile.js';

const SIDE = 64;
/** Each subgroup computes a patch of the tile, which has two rows of them. */
const PATCH_HEIGHT = SIDE / 2;

const DIRECTIVES = [
  'enable subgroups;',
  'enable chromium_experimental_subgroup_matrix;',
  // Every thread rescales by the same factor. The compiler cannot prove that, because it comes from an atomic.
  'diagnostic(off, chromium.subgroup_matrix_uniformity);',
];

/**
 * For a GPU with matrix units. A slab holds its lines one after another. The size of a subgroup is the driver's choice, so
 * there may be more subgroups than patches. The others only help to load and store.
 */
export function subgroupMatrixTile(shape: SubgroupMatrixShape, operandType: MatmulTuning['operandType']): Tile {
  const { rows, columns, inner, maxSubgroupSize } = shape;
  const patches = columns === 8 && 8 * maxSubgroupSize <= MAX_THREADS ? 8 : 4;
  const patchWidth = SIDE / (patches / 2);
  const patchTop = (patch: string) => `${patch} % 2u * ${PATCH_HEIGHT}u`;
  const patchLeft = (patch: string) => `${patch} / 2u * ${patchWidth}u`;
  // A line takes 64 bytes, and 16 more so that lines start in different memory banks.
  const [depth, stride] = operandType === 'f16' ? [32, 40] : [16, 20];
  const matricesDown = PATCH_HEIGHT / rows;
  const matricesAcross = patchWidth / columns;
  const matrixSize = rows * columns;
  const sums = range(matricesDown * matricesAcross).map((i) => `sum${i}`);

  const loadA = (i: number) =>
    `subgroupMatrixLoad<subgroup_matrix_left<${operandType}, ${inner}, ${rows}>, row_major>` +
    `(&slabA, (${patchTop('subgroup')} + ${i * rows}u) * ${stride}u + k, ${stride}u)`;
  const loadB = (j: number) =>
    `subgroupMatrixLoad<subgroup_matrix_right<${operandType}, ${columns}, ${inner}>, col_major>` +
    `(&slabB, (${patchLeft('subgroup')} + ${j * columns}u) * ${stride}u + k, ${stride}u)`;
  const addProduct = (i: number) =>
    `${sums[i]} = subgroupMatrixMultiplyAccumulate(a${Math.floor(i / matricesAcross)}, b${i % matricesAcross}, ${sums[i]});`;
  // A bound that is known only at run time keeps the loop from being unrolled, which doubled the time to compile.
  const multiply = `
    let filled = select(0u, min(${depth}u, end + ${depth}u - base), subgroup < ${patches}u);
    for (var k = 0u; k < filled; k += ${inner}u) {
      ${unroll(matricesDown, (i) => `let a${i} = ${loadA(i)};`)}
      ${unroll(matricesAcross, (j) => `let b${j} = ${loadB(j)};`)}
      ${unroll(sums.length, addProduct)}
    }`;
  const rescale = (factor: string) => `
    if (${factor} != 1.0) {
      ${sums.map((sum) => `${sum} = subgroupMatrixScalarMultiply(${sum}, ${factor});`).join('\n      ')}
    }`;
  const size = { height: SIDE, width: SIDE, depth };
  return {
    ...size,
    build(problem) {
      const loop = stagingLoop(problem, {
        ...size,
        threads: MAX_THREADS,
        operandType,
        multiply,
        rescale,
        write: (side, line, quad, value) =>
          `{ let value = ${value}; ${unroll(4, (k) => `slab${side}[${line} * ${stride}u + ${quad} * 4u + ${k}u] = value[${k}];`)} }`,
      });
      return {
        threads: MAX_THREADS,
        directives: [...loop.directives, ...DIRECTIVES],
        builtins: ['@builtin(subgroup_id) subgroup: u32'],
        declarations: `${loop.declarations}
var<workgroup> slabA: array<${operandType}, ${SIDE * stride}>;
var<workgroup> slabB: array<${operandType}, ${SIDE * stride}>;
var<workgroup> finished: array<f32, ${patches * matrixSize}>;`,
        // A thread cannot read a subgroup matrix, so each turn passes one from every patch through shared memory. The sums
        // then move up a place, which compiles faster than a store for each.
        main: `
  ${sums.map((sum) => `var ${sum} = subgroup_matrix_result<f32, ${columns}, ${rows}>();`).join('\n  ')}${loop.main}
  for (var turn = 0u; turn < ${sums.length}u; turn++) {
    if (subgroup < ${patches}u) {
      subgroupMatrixStore<row_major>(&finished, subgroup * ${matrixSize}u, sum0, ${columns}u);
    }
    ${unroll(sums.length - 1, (i) => `${sums[i]} = ${sums[i + 1]};`)}
    workgroupBarrier();
    for (var j = lane; j < ${patches * matrixSize}u; j += ${MAX_THREADS}u) {
      let owner = j / ${matrixSize}u;
      let row = ${patchTop('owner')} + turn / ${matricesAcross}u * ${rows}u + j / ${columns}u % ${rows}u;
      let column = ${patchLeft('owner')} + turn % ${matricesAcross}u * ${columns}u + j % ${columns}u;
      store(part, s, top + row, left + column, ${loop.finish('finished[j]')});
    }
    workgroupBarrier();
  }`,
      };
    },
  };
}
