// The loop in which a workgroup copies slabs of both operands to shared memory, and multiplies them.
import { range } from '../../../shared/math.js';
import type { MatmulTuning } from '../tuning.js';
import { FLOAT16_SCALING } from './float16-scaling.js';
import { declareQuadLoads, hasLineVectors, type Side } from './loads.js';
import type { GemmOperand, GemmProblem } from './problem.js';
import type { Tile } from './tile.js';

export interface StagingOptions extends Pick<Tile, 'height' | 'width' | 'depth'> {
  readonly threads: number;
  readonly operandType: MatmulTuning['operandType'];
  /** Stores `value`, a vec4 of the operand type, as quad number `quad` of a slab's `line`. */
  write(side: Side, line: string, quad: string, value: string): string;
  /** Adds the product of the two slabs, which end at `base`, to the sums. */
  readonly multiply: string;
  /** Multiplies the sums by `factor`. */
  rescale(factor: string): string;
}

/** One load that a thread makes for every slab: a quad, or a block of four. */
interface StagedLoad {
  readonly setup: string;
  readonly fetch: string;
  /** The fetched quads, as f32. */
  readonly values: readonly string[];
  publish(convert: (value: string) => string): string;
}

/** Shares a slab's loads among the threads, so that neighbouring threads read neighbouring memory. */
function assignLoads(side: Side, operand: GemmOperand, options: StagingOptions): StagedLoad[] {
  const { threads, depth, write } = options;
  const [lines, firstLine] = side === 'A' ? [options.height, 'top'] : [options.width, 'left'];
  const quads = depth / 4;
  const { linesPerLoad, type, start, load } = hasLineVectors(operand)
    ? { linesPerLoad: 4, type: 'mat4x4f', start: 'blockStarts', load: 'block' }
    : { linesPerLoad: 1, type: 'vec4f', start: 'start', load: 'quad' };
  const loadsPerQuad = lines / linesPerLoad;
  const count = loadsPerQuad * quads;
  return range(Math.ceil(count / threads)).map((turn) => {
    const number = `(lane + ${turn * threads}u)`;
    const [line, quad, from, next] = ['line', 'quad', 'from', 'next'].map((name) => `${name}${side}${turn}`);
    const [lineNumber, quadNumber] =
      operand.contiguous === 'inner'
        ? [`${number} / ${quads}u`, `${number} % ${quads}u`]
        : [`${number} % ${loadsPerQuad}u`, `${number} / ${loadsPerQuad}u`];
    const ifAssigned = (statements: string) =>
      (turn + 1) * threads <= count ? statements : `if (${number} < ${count}u) { ${statements} }`;
    const values = linesPerLoad === 1 ? [next] : range(linesPerLoad).map((i) => `${next}[${i}]`);
    return {
      setup: `
  let ${line} = ${lineNumber} * ${linesPerLoad}u;
  let ${quad} = ${quadNumber};
  let ${from} = ${start}${side}(s, ${firstLine} + ${line});
  var ${next} = ${type}();`,
      fetch: ifAssigned(`${next} = ${load}${side}(${from}, base + ${quad} * 4u, end);`),
      values,
      publish: (convert) =>
        ifAssigned(values.map((value, i) => write(side, `(${line} + ${i}u)`, quad, convert(value))).join(' ')),
    };
  });
}

interface StagingLoop {
  readonly directives: string[];
  readonly declarations: string;
  readonly main: string;
  /** The product's value, from a finished sum. */
  finish(sum: string): string;
}

/** Each turn starts the next slab's loads before it multiplies the last slab, which hides their latency. */
export function stagingLoop(problem: GemmProblem, options: StagingOptions): StagingLoop {
  const loads = { A: assignLoads('A', problem.a, options), B: assignLoads('B', problem.b, options) };
  const eachLoad = (text: (load: StagedLoad, side: Side) => string) =>
    (['A', 'B'] as const).flatMap((side) => loads[side].map((load) => text(load, side))).join('\n    ');
  const scaling = options.operandType === 'f16' ? FLOAT16_SCALING : undefined;
  return {
    directives: scaling ? ['enable f16;'] : [],
    declarations: declareQuadLoads(problem) + (scaling?.declarations ?? ''),
    main: `${eachLoad(({ setup }) => setup)}${scaling?.setup ?? ''}
  for (var base = begin; ; base += ${options.depth}u) {
    ${eachLoad(({ fetch }) => fetch)}
    if (base > begin) {${options.multiply}
    }
    if (base >= end) { break; }
    ${scaling ? eachLoad(({ values }, side) => scaling.observe(side, values)) : ''}
    workgroupBarrier();${scaling?.update(options.rescale) ?? ''}
    ${eachLoad(({ publish }, side) => publish((value) => scaling?.convert(side, value) ?? value))}
    workgroupBarrier();
  }`,
    finish: (sum) => scaling?.finish(sum) ?? sum,
  };
}
