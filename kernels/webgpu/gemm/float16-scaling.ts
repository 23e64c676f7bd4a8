import type { Side } from './loads.js';

/** The biased f32 exponent to which an operand's largest value is moved. That is below 2^15, and f16 reaches 65,504. */
const TARGET_EXPONENT = 127 + 14;
/** Keeps the scale of an operand that is all zeros within f32's range. */
const MIN_EXPONENT = 32;

/**
 * Gradients underflow f16 and large activations overflow it. So a workgroup scales each operand by a power of 2 that
 * follows the largest exponent seen so far, and rescales its sums when that grows. No loss scaling is needed. The atomic
 * is a maximum, whose result does not depend on the order of the threads.
 */
export const FLOAT16_SCALING = {
  declarations: `
var<workgroup> largestExponentA: atomic<u32>;
var<workgroup> largestExponentB: atomic<u32>;
fn powerOfTwo(exponent: i32) -> f32 { return bitcast<f32>(max(exponent + 127, 0) << 23u); }
fn findExponent(values: vec4f) -> u32 {
  let each = (bitcast<vec4u>(values) >> vec4u(23)) & vec4u(255);
  return max(max(each.x, each.y), max(each.z, each.w));
}`,

  setup: `
  var exponentA = ${MIN_EXPONENT};
  var exponentB = ${MIN_EXPONENT};`,

  /** Before a barrier. */
  observe(side: Side, values: readonly string[]): string {
    const found = values.map((value) => `findExponent(${value})`).reduce((a, b) => `max(${a}, ${b})`);
    return `{ let found = ${found}; if (i32(found) > exponent${side}) { atomicMax(&largestExponent${side}, found); } }`;
  },

  /** After that barrier. */
  update: (rescale: (factor: string) => string): string => `
    let previous = exponentA + exponentB;
    exponentA = max(exponentA, i32(atomicLoad(&largestExponentA)));
    exponentB = max(exponentB, i32(atomicLoad(&largestExponentB)));
    let shrink = powerOfTwo(previous - exponentA - exponentB);
    ${rescale('shrink')}`,

  convert: (side: Side, value: string): string => `vec4h(${value} * powerOfTwo(${TARGET_EXPONENT} - exponent${side}))`,

  finish: (sum: string): string =>
    `${sum} * powerOfTwo(exponentA - ${TARGET_EXPONENT}) * powerOfTwo(exponentB - ${TARGET_EXPONENT})`,
};
