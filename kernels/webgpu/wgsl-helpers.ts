import { HASH_MULTIPLIERS } from '../graph/ir.js';

/**
 * WGSL functions that any kernel may call, each before those that it calls. They work on bits where a compiler that assumes
 * finite values, or that reorders sums, would otherwise change the result.
 */
const helpers = {
  mix32: `
fn mix32(value: u32) -> u32 {
  var x = (value ^ (value >> 16u)) * ${HASH_MULTIPLIERS.first}u;
  x = (x ^ (x >> 13u)) * ${HASH_MULTIPLIERS.second}u;
  return x ^ (x >> 16u);
}`,
  // WGSL's `min`, `max` and `clamp` would hide a NaN, and with it a run that has diverged.
  relu: 'fn relu(x: f32) -> f32 { return keepNan(x, max(x, 0.0)); }',
  sigmoid: 'fn sigmoid(x: f32) -> f32 { return keepNan(x, 1.0 / (1.0 + exp(min(-x, 87.0)))); }',
  // Some drivers compute tanh from exponentials, which overflow. It is 1 to within f32 well before 15.
  boundedTanh: 'fn boundedTanh(x: f32) -> f32 { return keepNan(x, tanh(clamp(x, -15.0, 15.0))); }',
  signOrNan: 'fn signOrNan(x: f32) -> f32 { return keepNan(x, sign(x)); }',
  maxOrNan: 'fn maxOrNan(a: f32, b: f32) -> f32 { return keepNan(a, keepNan(b, max(a, b))); }',
  minOrNan: 'fn minOrNan(a: f32, b: f32) -> f32 { return keepNan(a, keepNan(b, min(a, b))); }',
  floatsEqual: 'fn floatsEqual(a: f32, b: f32) -> bool { return (a == b) & !(isNan(a) | isNan(b)); }',
  keepNan: 'fn keepNan(x: f32, result: f32) -> f32 { return select(result, x, isNan(x)); }',
  isNan: 'fn isNan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }',
  // WGSL bounds the error of a sine only within ±pi. This is Payne and Hanek's reduction: the significand times those 64 bits
  // of 1 / 2pi that the exponent selects gives the fraction of a turn.
  wrapAngle: `
fn wrapAngle(x: f32) -> f32 {
  let bits = bitcast<u32>(x);
  let exponent = (bits >> 23u) & 255u;
  if ((exponent < 128u) | (exponent == 255u)) { return x; }
  var turnsPerRadian = array(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u);
  let word = (exponent - 118u) / 32u;
  let shift = vec2u((exponent - 118u) % 32u);
  let words = vec3u(turnsPerRadian[word], turnsPerRadian[word + 1u], turnsPerRadian[word + 2u]);
  let factor = (words.xy << shift) | ((words.yz >> vec2u(1u)) >> (31u - shift));
  let significand = (bits & 0x7fffffu) | 0x800000u;
  let turn = significand * factor.x + u32(f32(significand) * f32(factor.y) * 0x1p-32f);
  return sign(x) * f32(bitcast<i32>(turn)) * ${(2 * Math.PI) / 2 ** 32};
}`,
};

/** `source`, followed by the helpers that it calls. */
export const appendHelpers = (source: string): string =>
  Object.entries(helpers).reduce(
    (text, [name, helper]) => (text.includes(`${name}(`) ? `${text}\n${helper}` : text),
    source,
  );
