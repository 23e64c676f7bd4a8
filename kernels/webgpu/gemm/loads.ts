import { range } from '../../../shared/math.js';
import type { Dim } from '../../graph/shape.js';
import { u32 } from '../wgsl.js';
import type { GemmOperand } from './problem.js';

export type Side = 'A' | 'B';

/** Whether one load gives four neighbouring lines. Such an operand is best read in blocks. */
export const hasLineVectors = ({ contiguous, vector }: GemmOperand): boolean =>
  contiguous === 'line' && vector !== undefined;

/**
 * The functions through which a tile reads an operand, here for side A:
 * - `startA(s, line)` and `loadA(start, k)` give one element.
 * - `quadA(start, k, end)` gives four elements of a line, from a `k` that is a multiple of 4.
 * - `blockStartsA(s, line)` and `blockA(starts, k, end)` give the quads of four lines, from a multiple of 4.
 *
 * None reads out of bounds. A line past the last repeats an earlier one, and `store` drops its results. A quad is zero
 * from `end` on.
 */
export function declareLoads(side: Side, operand: GemmOperand, lines: Dim, inner: Dim): string {
  const { start, step, value, vector } = operand;
  const four = (expression: (i: number) => string) => range(4).map(expression).join(', ');
  const lastK = (i: number) => `min(k + ${i}u, ${u32(inner)} - 1u)`;
  const readQuad =
    vector && !hasLineVectors(operand)
      ? `vector${side}(start, min(k, ${u32(inner)} - 4u))`
      : `vec4f(${four((i) => `load${side}(start, ${lastK(i)})`)})`;
  const block = hasLineVectors(operand)
    ? {
        starts: four(() => `start${side}(s, min(line, ${u32(lines)} - 4u))`),
        value: `transpose(mat4x4f(${four((i) => `select(vec4f(), vector${side}(starts[0], ${lastK(i)}), k + ${i}u < end)`)}))`,
      }
    : {
        starts: four((i) => `start${side}(s, line + ${i}u)`),
        value: `mat4x4f(${four((i) => `quad${side}(starts[${i}], k, end)`)})`,
      };
  return `
fn start${side}(s: u32, wanted: u32) -> vec3u { let line = min(wanted, ${u32(lines)} - 1u); return ${start}; }
fn load${side}(start: vec3u, k: u32) -> f32 { let at = start + (${step}); return ${value}; }
${vector ? `fn vector${side}(start: vec3u, k: u32) -> vec4f { let at = start + (${step}); return ${vector}; }` : ''}
fn quad${side}(start: vec3u, k: u32, end: u32) -> vec4f {
  return select(vec4f(), ${readQuad}, k + vec4u(0, 1, 2, 3) < vec4u(end));
}
fn blockStarts${side}(s: u32, line: u32) -> array<vec3u, 4> { return array(${block.starts}); }
fn block${side}(starts: array<vec3u, 4>, k: u32, end: u32) -> mat4x4f { return ${block.value}; }`;
}
