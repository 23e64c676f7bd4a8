import { range } from '../../../shared/math.js';
import { MAX_WORKGROUP_BYTES } from '../limits.js';
import type { MatmulTuning } from '../tuning.js';
import { unroll } from '../wgsl.js';
import { stagingLoop } from './staging.js';
import type { Tile } from './tile.js';

export interface StagedTileShape {
  readonly threadsDown: number;
  readonly threadsAcross: number;
  /** Each thread keeps a square of results this wide in registers. */
  readonly registers: 4 | 8;
}

/**
 * For a GPU. A slab holds each line's quads, as [quad][line]. A thread's rows and columns are a whole workgroup apart, so
 * that neighbouring threads read neighbouring quads and store neighbouring results.
 */
export function stagedTile(shape: StagedTileShape, operandType: MatmulTuning['operandType'] = 'f32'): Tile {
  const { threadsDown, threadsAcross, registers } = shape;
  const height = threadsDown * registers;
  const width = threadsAcross * registers;
  const depth = (height + width) * 16 * (operandType === 'f32' ? 4 : 2) < MAX_WORKGROUP_BYTES ? 16 : 8;
  const quads = depth / 4;
  // The padding puts the quads that neighbouring threads write in different memory banks.
  const strides = { A: height + 8 / quads, B: width + 8 / quads };
  const vectorsPerRow = registers / 4;
  const sums = range(registers * vectorsPerRow).map((i) => `sum${i}`);

  const readB = (column: number) => `vec4f(slabB[quad * ${strides.B}u + x + ${column * threadsAcross}u])`;
  const addRow = (row: number) => `
      let a${row} = vec4f(slabA[quad * ${strides.A}u + y + ${row * threadsDown}u]);
      ${unroll(vectorsPerRow, (v) => unroll(4, (k) => `${sums[row * vectorsPerRow + v]} += a${row}[${k}] * b${v}[${k}];`))}`;
  const multiply = `
    for (var quad = 0u; quad < ${quads}u; quad++) {
      ${unroll(vectorsPerRow, (v) => `let b${v} = transpose(mat4x4f(${range(4).map((c) => readB(4 * v + c))}));`)}
      ${unroll(registers, addRow)}
    }`;
  const threads = threadsDown * threadsAcross;
  return {
    height,
    width,
    depth,
    build(problem) {
      const loop = stagingLoop(problem, {
        height,
        width,
        depth,
        threads,
        operandType,
        multiply,
        write: (side, line, quad, value) => `slab${side}[${quad} * ${strides[side]}u + ${line}] = ${value};`,
        rescale: (factor) => sums.map((sum) => `${sum} *= ${factor};`).join(' '),
      });
      return {
        threads,
        directives: loop.directives,
        declarations: `${loop.declarations}
var<workgroup> slabA: array<vec4<${operandType}>, ${quads * strides.A}>;
var<workgroup> slabB: array<vec4<${operandType}>, ${quads * strides.B}>;`,
        main: `
  let y = lane / ${threadsAcross}u;
  let x = lane % ${threadsAcross}u;
  ${sums.map((sum) => `var ${sum} = vec4f();`).join(' ')}${loop.main}
  var sums = array(${sums});
  for (var j = 0u; j < ${registers ** 2}u; j++) {
    let row = top + y + j / ${registers}u * ${threadsDown}u;
    let column = left + x + j % ${registers}u * ${threadsAcross}u;
    store(part, s, row, column, ${loop.finish('sums[j / 4u][j % 4u]')});
  }`,
      };
    },
  };
}
