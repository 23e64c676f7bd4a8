// The WGSL functions through which a tile reads the operands. Each name ends in its side, A or B. None reads out of
// bounds: a line past the last repeats an earlier one, whose results `store` then drops.
import { range } from '../../../shared/math.js';
import type { Dim } from '../../graph/shape.js';
import { u32 } from '../wgsl.js';
import type { GemmOperand, GemmProblem } from './problem.js';

export type Side = 'A' | 'B';

/** Whether one load gives four neighbouring lines. Such an operand is best read in blocks. */
export const hasLineVectors = ({ contiguous, vector }: GemmOperand): boolean =>
  contiguous === 'line' && vector !== undefined;

const declareBothSides = (problem: GemmProblem, declare: (side: Side, operand: GemmOperand, lines: Dim) => string) =>
  declare('A', problem.a, problem.rows) + declare('B', problem.b, problem.columns);

const four = (expression: (i: number) => string) => range(4).map(expression).join(', ');

/** `start(s, line)` and `load(start, k)` give one element. */
export const declareElementLoads = (problem: GemmProblem): string =>
  declareBothSides(
    problem,
    (side, { start, step, value }, lines) => `
fn start${side}(s: u32, wanted: u32) -> vec3u { let line = min(wanted, ${u32(lines)} - 1u); return ${start}; }
fn load${side}(start: vec3u, k: u32) -> f32 { let at = start + (${step}); return ${value}; }`,
  );

/**
 * With the element loads. `quad(start, k, end)` gives four elements of a line, which are zero from `end` on.
 * `blockStarts(s, line)` and `block(starts, k, end)` give the quads of four lines. `k` and `line` are multiples of 4.
 */
export function declareQuadLoads(problem: GemmProblem): string {
  const inner = u32(problem.inner);
  const clampedK = (i: number) => `min(k + ${i}u, ${inner} - 1u)`;
  const declareSide = (side: Side, operand: GemmOperand, lines: Dim) => {
    const { step, vector } = operand;
    const quad =
      vector && !hasLineVectors(operand)
        ? `vector${side}(start, min(k, ${inner} - 4u))`
        : `vec4f(${four((i) => `load${side}(start, ${clampedK(i)})`)})`;
    const lineVector = (i: number) => `select(vec4f(), vector${side}(starts[0], ${clampedK(i)}), k + ${i}u < end)`;
    const block = hasLineVectors(operand)
      ? {
          starts: four(() => `start${side}(s, min(line, ${u32(lines)} - 4u))`),
          value: `transpose(mat4x4f(${four(lineVector)}))`,
        }
      : {
          starts: four((i) => `start${side}(s, line + ${i}u)`),
          value: `mat4x4f(${four((i) => `quad${side}(starts[${i}], k, end)`)})`,
        };
    const vectorLoad =
      vector &&
      `fn vector${side}(start: vec3u, k: u32) -> vec4f { let at = start + (${step}); return ${vector('at.x')}; }`;
    return `
${vectorLoad ?? ''}
fn quad${side}(start: vec3u, k: u32, end: u32) -> vec4f {
  return select(vec4f(), ${quad}, k + vec4u(0, 1, 2, 3) < vec4u(end));
}
fn blockStarts${side}(s: u32, line: u32) -> array<vec3u, 4> { return array(${block.starts}); }
fn block${side}(starts: array<vec3u, 4>, k: u32, end: u32) -> mat4x4f { return ${block.value}; }`;
  };
  return declareElementLoads(problem) + declareBothSides(problem, declareSide);
}
