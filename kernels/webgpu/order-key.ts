/**
 * WGSL's `max` may drop a NaN, and a compiler may assume that there is none. So maxima are taken over integer keys, which
 * have the order of the floats, with NaN above everything and both zeros equal.
 */
export const ORDER_KEY_FUNCTIONS = `
fn toOrderKey(value: f32) -> u32 {
  let bits = bitcast<u32>(value);
  let magnitude = bits & 0x7fffffffu;
  let key = select(0x80000000u + magnitude, 0x80000000u - magnitude, bits != magnitude);
  return select(key, 0xffffffffu, magnitude > 0x7f800000u);
}
fn fromOrderKey(key: u32) -> f32 {
  return bitcast<f32>(select(key - 0x80000000u, 0u - key, key < 0x80000000u));
}`;

/** The key of minus infinity. */
export const LOWEST_ORDER_KEY = '0x00800000u';
