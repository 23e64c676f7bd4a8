// IEEE 754's 16-bit floats, which Node 20 has no array for.

export function fromFloat16(bits: number): number {
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  const sign = bits >> 15 ? -1 : 1;
  if (exponent === 31) return fraction ? Number.NaN : sign * Infinity;
  if (exponent === 0) return sign * fraction * 2 ** -14;
  return sign * (1 + fraction) * 2 ** (exponent - 15);
}

const float32Scratch = new Float32Array(1);
const float32Bits = new Uint32Array(float32Scratch.buffer);

/** The bits of the nearest float16, for a magnitude of at most 65,504. Ties round away from zero. */
export function toFloat16(value: number): number {
  float32Scratch[0] = value;
  const sign = (float32Bits[0] >>> 16) & 0x8000;
  const magnitude = float32Bits[0] & 0x7fffffff;
  if (Math.abs(value) < 2 ** -14) return sign | Math.round(Math.abs(value) * 2 ** 24);
  return sign | (((magnitude + 0x1000) >>> 13) - ((127 - 15) << 10));
}
